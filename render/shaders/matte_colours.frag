// Weights the picture by how surely it is the FRONT, or else the BACK.
uniform sampler2D fitted;

void main() {
    float alpha = textureLod(fitted, uv, 0.0).r;
#ifdef BACK
    alpha = 1.0 - alpha;
#endif
    colour = vec4(textureLod(picture, uv, 0.0).rgb, 1.0) * pow(alpha, 8.0);
}
