// Gives each pixel its alpha: the mask's, or where that is REFINED what the fit makes of its colour.
uniform sampler2D fit;
uniform sampler2D trust;   // with mipmaps
uniform sampler2D before;  // what this gave for the frame before

const float CONTRAST = 1.25;  // a fit never quite reaches 0 and 1, which would leave a halo
const float DOUBTED = 0.45, TRUSTED = 0.7;  // shares of the variance that the fit explains
const float NOISE = 7.5 / 255.0;  // in colour
const float LEAST_SLACK = 0.02, MOST_SLACK = 0.12;  // below what CONTRAST cuts off, so no trail stays

void main() {
#ifdef REFINED
    // Where both sides have the same colours the fit would only blur, so the mask stays.
    vec2 variance = textureLod(trust, uv, 2.0).rg;
    float share = smoothstep(DOUBTED, TRUSTED, variance.r / max(variance.g, 1e-4));
    vec4 gain = share * textureLod(fit, uv, 0.0);
    float alpha = dot(gain, vec4(textureLod(picture, uv, 0.0).rgb, 1.0)) + (1.0 - share) * coverage(uv);
    alpha = 0.5 + CONTRAST * (alpha - 0.5);
#ifdef STEADIED
    // Noise would make a still edge shimmer, so alpha follows only a change that is larger.
    float slack = min(LEAST_SLACK + NOISE * length(gain.rgb), MOST_SLACK);
    float earlier = texelFetch(before, ivec2(uv_px), 0).g;
    if (abs(alpha - earlier) < 3.0 * slack) alpha = clamp(earlier, alpha - slack, alpha + slack);
#endif
    colour = vec4(clamp(alpha, 0.0, 1.0) * float(covered(uv)), alpha, 0.0, 0.0);
#else
    colour = vec4(coverage(uv));
#endif
}
