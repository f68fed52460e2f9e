// Packs one pixel's label, confidence and non-finite flag into four bytes.
uniform vec2 point;

void main() {
    vec2 at = (point + 0.5) / vec2(textureSize(labels, 0));
    int label = label_at(at);
    vec2 cell = textureLod(cells, at, 0.0).rg;
    colour = vec4(vec2(label & 255, label >> 8) / 255.0, cell.r, float(non_finite(cell)));
}
