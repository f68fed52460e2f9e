// Packs one pixel into four bytes: label, confidence and non-finite flag, or a field's value.
uniform vec2 point;

void main() {
    vec2 at = (point + 0.5) / vec2(textureSize(picture, 0));
#if defined(SCALAR)
    uint bits = floatBitsToUint(textureLod(shades, in_layer(at), 0.0).r);
    colour = vec4((uvec4(bits) >> uvec4(0, 8, 16, 24)) & 255u) / 255.0;
#elif defined(PICTURE)
    colour = textureLod(shades, in_layer(at), 0.0);
#else
    int label = label_at(at);
    vec2 cell = cell_at(at);
    colour = vec4(vec2(label & 255, label >> 8) / 255.0, cell.r, float(non_finite(cell)));
#endif
}
