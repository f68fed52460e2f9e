// Draws the styled picture in the window, over a chequerboard where it is transparent.
uniform sampler2D styled;
uniform vec2 corner;
uniform vec2 extent;
uniform float zoom;

void main() {
    vec2 at = (uv_px - corner) / extent;
    // Close up, single pixels matter more than smoothness.
    if (zoom >= 3.0) {
        vec2 size = vec2(textureSize(styled, 0));
        at = (floor(at * size) + 0.5) / size;
    }
    vec4 front = textureLod(styled, at, max(-log2(zoom), 0.0));
    ivec2 square = ivec2(uv_px) / 12;
    vec3 back = vec3((square.x + square.y) % 2 == 0 ? 0.24 : 0.32);
    colour = vec4(mix(back, front.rgb, front.a), 1.0);
}
