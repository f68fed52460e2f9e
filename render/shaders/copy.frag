// Copies the picture to the viewport's size.
void main() {
    colour = textureLod(picture, uv, 0.0);
}
