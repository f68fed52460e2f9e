// Gives each cell a label that has an effect, if any of its pixels has. The palette holds the codes.
uniform int cell_px;

void main() {
    vec2 corner = floor(uv_px) * float(cell_px) + 0.5, size = vec2(textureSize(labels, 0));
    colour = vec4(0.0);
    for (int y = 0; y < cell_px; y++) {
        for (int x = 0; x < cell_px; x++) {
            int label = label_at((corner + vec2(x, y)) / size);
            float code = colour_of(label).r;
            if (code > colour.b) colour.rgb = vec3(vec2(label & 255, label >> 8) / 255.0, code);
        }
    }
}
