// Compiled once for each VIEW_*, and once with none for the plain picture.
uniform sampler2D blurred;
uniform float opacity;
uniform int line_width;
uniform vec2 pixel;
uniform sampler2D preview;    // logits
uniform vec4 preview_colour;  // alpha is 0 where there is no preview

// 1 within `reach` pixels of another class.
float rim(int label, int reach) {
    vec3 away = vec3(pixel * float(reach), 0.0);
    ivec4 around = ivec4(label_at(uv + away.xz), label_at(uv - away.xz),
                         label_at(uv + away.zy), label_at(uv - away.zy));
    return float(around != ivec4(label));
}

// How much of the pixel's neighbourhood is shown: a soft edge.
float coverage() {
    float sum = 0.0;
    for (int y = -1; y <= 1; y++)
        for (int x = -1; x <= 1; x++)
            sum += float((2 - abs(x)) * (2 - abs(y))) *
                   colour_of(label_at(uv + pixel * vec2(x, y))).a;
    return sum / 16.0;
}

// Dark blue through teal to yellow: lightness rises throughout, so it reads without hue.
vec3 ramp(float t) {
    vec3 low = vec3(0.16, 0.04, 0.36), middle = vec3(0.13, 0.56, 0.55), high = vec3(0.99, 0.91, 0.15);
    return t < 0.5 ? mix(low, middle, t * 2.0) : mix(middle, high, t * 2.0 - 1.0);
}

void main() {
    ivec2 point = ivec2(gl_FragCoord.xy);
    vec3 rgb = texelFetch(picture, point, 0).rgb;
    colour = vec4(rgb, 1.0);
#ifdef HAS_MASKS
    int label = label_at(uv);
    vec4 tint = colour_of(label);
    vec2 cell = texture(cells, uv).rg;

#if defined(VIEW_OVERLAY)
    if (tint.a > 0.0) {  // most of a picture is background, which needs no look around
        float edge = rim(label, line_width) * min(2.0 * opacity, 1.0);
        colour.rgb = mix(rgb, tint.rgb, max(opacity, edge));
    }
#elif defined(VIEW_OUTLINE)
    // A dark line inside the coloured one keeps it visible on any picture.
    colour.rgb *= 1.0 - 0.5 * tint.a * rim(label, line_width + 2);
    colour.rgb = mix(colour.rgb, tint.rgb, tint.a * rim(label, line_width + 1));
#elif defined(VIEW_MASK)
    colour.rgb = tint.rgb * tint.a;
#elif defined(VIEW_CONFIDENCE)
    float grey = dot(rgb, vec3(0.2126, 0.7152, 0.0722));
    colour.rgb = mix(vec3(grey), ramp(cell.r), opacity);
#elif defined(VIEW_BLUR)
    vec4 behind = texture(blurred, uv);
    colour.rgb = mix(behind.rgb / behind.a, rgb, coverage());
#elif defined(VIEW_CUTOUT)
    colour.a = coverage();
#endif

    if (non_finite(cell)) {
        bool stripe = (point.x + point.y) / (4 * line_width) % 2 == 0;
        colour = stripe ? vec4(1.0, 0.0, 1.0, 1.0) : vec4(0.0, 0.0, 0.0, 1.0);
    }
#endif

    // A light wash with a white rim, so that it cannot be taken for a mask.
    if (preview_colour.a > 0.0) {
        float logit = texture(preview, uv).r;
        float depth = logit / max(length(vec2(dFdx(logit), dFdy(logit))), 1e-4);
        if (logit > 0.0) {
            vec3 washed = mix(colour.rgb, preview_colour.rgb, 0.3);
            colour = vec4(depth < float(line_width) && logit < 4.0 ? vec3(1.0) : washed, 1.0);
        }
    }
}
