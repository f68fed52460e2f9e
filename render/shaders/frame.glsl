// This file is prepended to every fragment shader.
uniform sampler2D picture;
uniform usampler2D labels;
uniform sampler2D cells;    // at the scores' size: top probability, and whether any is non-finite
uniform sampler2D palette;  // alpha is 1 for a class that is shown
uniform sampler2D shades;   // a scalar map, or a picture
uniform vec4 region;        // the corners of what the model saw
uniform vec4 to_layer;      // gain and offset, from the picture to cells and shades

bool covered(vec2 at) {
    return all(greaterThan(at, region.xy)) && all(lessThan(at, region.zw));
}

vec2 in_layer(vec2 at) {
    return at * to_layer.xy + to_layer.zw;
}

// The sampler clamps to the edge, which is cheaper than doing it here.
int label_at(vec2 at) {
    return int(textureLod(labels, at, 0.0).r);
}

#if defined(BLANK)  // there is no layer, and all counts as background
vec4 colour_of(int label) {
    return vec4(0.0);
}

vec2 cell_at(vec2 at) {
    return vec2(0.0);
}
#elif defined(BOXES) || defined(INSTANCES)
// Here a label is the number of a detection, and `cells` is the table of detection_table.py.
vec4 colour_of(int label) {
    if (label == 0) return vec4(0.0);
    return texelFetch(palette, ivec2(texelFetch(cells, ivec2(5, label), 0).r, 0), 0);
}

vec2 cell_at(vec2 at) {
    int label = label_at(at);
    return vec2(label == 0 ? 0.0 : texelFetch(cells, ivec2(4, label), 0).r, 0.0);
}
#else
vec4 colour_of(int label) {
    return texelFetch(palette, ivec2(label, 0), 0);
}

vec2 cell_at(vec2 at) {
    return textureLod(cells, in_layer(at), 0.0).rg;
}
#endif

// Interpolation leaves a trace of a neighbour's flag even at a cell's centre.
bool non_finite(vec2 cell) {
    return cell.g > 0.02;
}

// Returns how much of a pixel is shown: a matte's opacity, or else a softened mask edge.
float coverage(vec2 at) {
    if (!covered(at)) return 0.0;
#ifdef MATTE
    return mix(colour_of(0).a, colour_of(1).a, cell_at(at).r);
#else
    vec2 stride = 1.0 / vec2(textureSize(labels, 0));
    float sum = 0.0;
    for (int y = -1; y <= 1; y++)
        for (int x = -1; x <= 1; x++)
            sum += float((2 - abs(x)) * (2 - abs(y))) *
                   colour_of(label_at(at + stride * vec2(x, y))).a;
    return sum / 16.0;
#endif
}
