// Comes before every fragment shader.
in vec2 uv;
out vec4 colour;

uniform sampler2D picture;
uniform usampler2D labels;
uniform sampler2D cells;    // at the scores' size: top probability, and whether any is non-finite
uniform sampler2D palette;  // alpha is 1 for a class that is shown

int label_at(ivec2 point) {
    return int(texelFetch(labels, clamp(point, ivec2(0), textureSize(labels, 0) - 1), 0).r);
}

vec4 colour_of(int label) {
    return texelFetch(palette, ivec2(label, 0), 0);
}

// Interpolation leaves a trace of a neighbour's flag even at a cell's centre.
bool non_finite(vec2 cell) {
    return cell.g > 0.02;
}
