// Draws the styled picture over a caller's viewport, whose rows run upwards.
uniform sampler2D styled;

void main() {
    colour = textureLod(styled, vec2(uv.x, 1.0 - uv.y), 0.0);
}
