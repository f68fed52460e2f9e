// Comes before every fragment shader.
in vec2 uv;
out vec4 colour;

uniform sampler2D picture;
uniform usampler2D labels;
uniform sampler2D cells;    // at the scores' size: top probability, and whether any is non-finite
uniform sampler2D palette;  // alpha is 1 for a class that is shown

// The sampler clamps to the edge, which is cheaper than doing it here.
int label_at(vec2 at) {
    return int(textureLod(labels, at, 0.0).r);
}

vec4 colour_of(int label) {
    return texelFetch(palette, ivec2(label, 0), 0);
}

// Interpolation leaves a trace of a neighbour's flag even at a cell's centre.
bool non_finite(vec2 cell) {
    return cell.g > 0.02;
}
