// Copies rows of integers from a buffer.
uniform usamplerBuffer source;
uniform int first, pitch;  // in texels

void main() {
    colour = texelFetch(source, first + int(uv_px.y) * pitch + int(uv_px.x));
}
