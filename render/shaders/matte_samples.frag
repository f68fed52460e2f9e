// Shrinks the picture, with the shown masks as its alpha.
const float CONTRAST = 4.0;  // or the fit would follow a blurred matte, and not the picture

void main() {
    float mask = clamp(0.5 + CONTRAST * (coverage(uv) - 0.5), 0.0, 1.0);
    colour = vec4(textureLod(picture, uv, 0.0).rgb, mask);
}
