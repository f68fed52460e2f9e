// Replaces what is covered by a coarse level of the picture, so no finer detail can be recovered.
uniform sampler2D cover;   // as in effect_cover.py: depth within the edge, level, and effect
uniform sampler2D halved;  // with mipmaps
uniform int cell_px;

const int BLUR = 1, PIXELATE = 2;

int within_levels(float level) {
    ivec2 size = textureSize(halved, 0);
    return int(min(level, log2(float(max(size.x, size.y)) + 0.5)));
}

vec2 size_of(int level) {
    return vec2(max(textureSize(halved, 0) >> level, 1));
}

// A cubic B-spline, from four bilinear samples.
vec3 smoothed(int level) {
    vec2 size = size_of(level), at = uv * size - 0.5, t = fract(at), s = 1.0 - t;
    vec2 first = s * s * s / 6.0, last = t * t * t / 6.0;
    vec2 low = first + 2.0 / 3.0 - t * t + 3.0 * last, high = 1.0 - low;
    vec2 a = (floor(at) + 0.5 - first / low) / size, b = (floor(at) + 1.5 + last / high) / size;
    float lod = float(level);
    return mix(mix(textureLod(halved, a, lod), textureLod(halved, vec2(b.x, a.y), lod), high.x),
               mix(textureLod(halved, vec2(a.x, b.y), lod), textureLod(halved, b, lod), high.x),
               high.y).rgb;
}

void main() {
    colour = vec4(texelFetch(picture, ivec2(uv_px), 0).rgb, 1.0);
    ivec2 cells = textureSize(cover, 0);
    vec2 at = uv_px / float(cell_px);
    float depth = (textureLod(cover, at / vec2(cells), 0.0).r * 255.0 - 128.0) / 32.0;  // in cells
    if (depth <= -1.0) return;
    vec2 cell = round(texelFetch(cover, min(ivec2(at), cells - 1), 0).gb * 255.0);
    float level = cell.x / 16.0 - 1.0, fade = 1.0 / float(cell_px);
    vec3 hidden = vec3(0.0);
    if (int(cell.y) == BLUR) {
        hidden = mix(smoothed(within_levels(level)), smoothed(within_levels(level + 1.0)), fract(level));
        fade = 1.0;
    } else if (int(cell.y) == PIXELATE) {
        int coarse = within_levels(ceil(level));
        hidden = texelFetch(halved, ivec2(uv * size_of(coarse)), coarse).rgb;
    }
    colour.rgb = mix(colour.rgb, hidden, smoothstep(-fade, 0.0, depth));
}
