// Draws the layer over the picture. It is compiled once for each form of layer and VIEW_*,
// and once with none for the plain picture.
uniform sampler2D limits;     // the range of a scalar map's colours
uniform usampler2D verdicts;  // as Verdict in result.py
uniform sampler2D blurred;
uniform sampler2D matte, fitted, front_colours, back_colours;  // as in matte.py
uniform sampler2D background;
uniform vec2 background_gain;  // with which it fills the picture
uniform float opacity;
uniform int line_width;
uniform vec2 pixel;
uniform sampler2D preview;    // logits
uniform vec4 preview_colour;  // alpha is 0 where there is no preview

// Returns 1 within `reach` pixels of another class.
float rim(int label, int reach) {
    vec3 away = vec3(pixel * float(reach), 0.0);
    ivec4 around = ivec4(label_at(uv + away.xz), label_at(uv - away.xz),
                         label_at(uv + away.zy), label_at(uv - away.zy));
    return float(around != ivec4(label));
}

// Returns the mean colour around the pixel, from the finest levels that have any weight.
vec3 nearby(sampler2D weighted) {
    vec4 sum = vec4(0.0);
    for (float level = 1.0; level <= 7.0; level += 2.0)
        sum += textureLod(weighted, uv, level) * exp2(-2.0 * level);
    return sum.rgb / max(sum.a, 1e-12);
}

// Returns the shown objects, with straight alpha.
vec4 cut_out(vec3 rgb) {
#ifdef HAS_MATTE
    float alpha = textureLod(matte, uv, 0.0).r;
#else
    float alpha = coverage(uv);
#endif
#ifdef REFINED
    // This takes the background's colour out, as Forte and Pitié's blur fusion does (2021).
    float share = max(alpha, textureLod(fitted, uv, 0.0).r);
    if (share > 0.0 && share < 1.0 && textureLod(front_colours, uv, 7.0).a > 0.0) {
        vec3 front = nearby(front_colours), back = nearby(back_colours);
        rgb = clamp(front + share * (rgb - mix(back, front, share)), 0.0, 1.0);
    }
#endif
    return vec4(rgb, alpha);
}

// The colours must match RAMP in palette.py.
vec3 ramp(float t) {
    vec3 low = vec3(0.16, 0.04, 0.36), middle = vec3(0.13, 0.56, 0.55), high = vec3(0.99, 0.91, 0.15);
    return t < 0.5 ? mix(low, middle, t * 2.0) : mix(middle, high, t * 2.0 - 1.0);
}

void main() {
    ivec2 point = ivec2(uv_px);
    vec3 rgb = texelFetch(picture, point, 0).rgb;
#ifdef HAS_BACKGROUND
    float level = log2(float(textureSize(background, 0).x) * background_gain.x * pixel.x);
    vec4 kept = cut_out(rgb);
    vec4 scenery = textureLod(background, 0.5 + (uv - 0.5) * background_gain, level);
    rgb = mix(scenery.rgb * scenery.a, kept.rgb, kept.a);
#endif
    colour = vec4(rgb, 1.0);
    float grey = dot(rgb, vec3(0.2126, 0.7152, 0.0722));
    bool is_broken = false;

#if defined(SCALAR)
    float value = texture(shades, in_layer(uv)).r;
    float low = texelFetch(limits, ivec2(0, 0), 0).r, high = texelFetch(limits, ivec2(1, 0), 0).r;
    is_broken = isnan(value) || isinf(value);
    colour.rgb = mix(rgb, ramp(clamp((value - low) / max(high - low, 1e-30), 0.0, 1.0)), opacity);
#elif defined(PICTURE)
    vec4 shade = texture(shades, in_layer(uv));
    is_broken = shade.a < 0.98;
    colour.rgb = mix(rgb, shade.rgb, opacity);
#elif defined(HAS_MASKS)
    int label = label_at(uv);
    vec4 tint = colour_of(label);
    vec2 cell = cell_at(uv);
    is_broken = non_finite(cell);
#ifdef MATTE
    vec4 back = colour_of(0), front = colour_of(1);
    vec4 wash = mix(vec4(back.rgb, 1.0) * back.a, vec4(front.rgb, 1.0) * front.a, cell.r);
    float confidence = max(cell.r, 1.0 - cell.r);
#else
    vec4 wash = vec4(tint.rgb, 1.0) * tint.a;
    float confidence = cell.r;
#endif

#if defined(BARE) && defined(VIEW_OVERLAY)  // there is no picture, and the caller blends
    colour = vec4(tint.rgb, tint.a * max(opacity, rim(label, line_width) * min(2.0 * opacity, 1.0)));
#elif defined(BARE) && defined(VIEW_OUTLINE)
    colour = vec4(tint.rgb, tint.a * rim(label, line_width + 1));
#elif defined(BARE)
    colour = tint;
#elif defined(VIEW_OVERLAY) && defined(BOXES)  // lightly, since a box covers more than its object
    colour.rgb = mix(rgb, tint.rgb, 0.3 * opacity * tint.a);
#elif defined(VIEW_OUTLINE) && defined(BOXES)  // boxes.vert draws them whole
#elif defined(VIEW_OVERLAY) && defined(MATTE)
    colour.rgb = rgb * (1.0 - wash.a * opacity) + wash.rgb * opacity;
#elif defined(VIEW_OVERLAY)
    if (tint.a > 0.0) {  // most of a picture is background, which needs no edge test
        float edge = rim(label, line_width) * min(2.0 * opacity, 1.0);
        colour.rgb = mix(rgb, tint.rgb, max(opacity, edge));
    }
#elif defined(VIEW_OUTLINE)
    // A dark line inside the coloured one keeps it visible on any picture.
    colour.rgb *= 1.0 - 0.5 * tint.a * rim(label, line_width + 2);
    colour.rgb = mix(colour.rgb, tint.rgb, tint.a * rim(label, line_width + 1));
#elif defined(VIEW_MASK) && defined(OVER_LAYERS)
    colour.rgb = rgb * (1.0 - wash.a) + wash.rgb;
#elif defined(VIEW_MASK)
    colour.rgb = wash.rgb * float(covered(uv));
#elif defined(VIEW_CONFIDENCE)
    colour.rgb = mix(vec3(grey), ramp(confidence), opacity);
#elif defined(VIEW_BLUR)
    vec4 behind = texture(blurred, uv), kept = cut_out(rgb);
    colour.rgb = mix(behind.rgb / behind.a, kept.rgb, kept.a);
#elif defined(VIEW_CUTOUT)
    colour = cut_out(rgb);
#elif defined(VIEW_MATTE)
    colour.rgb = vec3(cut_out(rgb).a);
#elif defined(VIEW_VERDICTS)
    uint verdict = texelFetch(verdicts, point, 0).r;
    vec3 right = vec3(0.08 + 0.45 * grey), ignored = right * vec3(0.4, 0.6, 1.1);
    colour.rgb = verdict == 1u ? vec3(1.0, 0.55, 0.1) : verdict == 2u ? ignored : right;
#endif
#endif

#ifdef HAS_LAYER
    if (!covered(uv)) {
#if defined(OVER_LAYERS)
        colour.rgb = rgb;
#elif !defined(VIEW_MASK) && !defined(VIEW_PICTURE) && !defined(USES_MATTE)
        colour.rgb = 0.45 * rgb;
#endif
    } else if (is_broken) {
        bool stripe = (point.x + point.y) / (4 * line_width) % 2 == 0;
        colour = stripe ? vec4(1.0, 0.0, 1.0, 1.0) : vec4(0.0, 0.0, 0.0, 1.0);
    }
#endif

    // The preview is a light tint with a white outline, so that it cannot be taken for a mask.
    if (preview_colour.a > 0.0) {
        float logit = texture(preview, uv).r;
        vec2 next = vec2(texture(preview, uv + vec2(pixel.x, 0.0)).r,
                         texture(preview, uv + vec2(0.0, pixel.y)).r);
        float depth = logit / max(length(next - logit), 1e-4);
        if (logit > 0.0) {
            vec3 washed = mix(colour.rgb, preview_colour.rgb, 0.3);
            colour = vec4(depth < float(line_width) && logit < 4.0 ? vec3(1.0) : washed, 1.0);
        }
    }
}
