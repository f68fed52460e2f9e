// Fits the mask around each sample as a linear function of colour, which is the first half of a
// guided filter (He, Sun and Tang, 2010). As TRUST it gives the variance that the fit explains,
// and the mask's own.
uniform sampler2D samples;  // with mipmaps

const int RADIUS = 3;
const float STEP = 1.5, EPSILON = 2e-4;

void main() {
    vec4 own = textureLod(samples, uv, 0.0);
    colour = vec4(0.0, 0.0, 0.0, own.a);
    float around = textureLod(samples, uv, 4.0).a;
    if (around <= 0.0 || around >= 1.0) return;

    vec2 stride = STEP / vec2(textureSize(samples, 0));
    float weight = 1.0 / float((2 * RADIUS + 1) * (2 * RADIUS + 1));
    vec4 mean = vec4(0.0);
    vec4 with_mask = vec4(0.0);
    mat3 covariance = mat3(EPSILON);
    for (int y = -RADIUS; y <= RADIUS; y++) {
        for (int x = -RADIUS; x <= RADIUS; x++) {
            // Differences are small, and so keep their precision.
            vec4 apart = textureLod(samples, uv + vec2(x, y) * stride, 0.0) - own;
            mean += weight * apart;
            with_mask += weight * apart.a * apart;
            covariance += outerProduct(weight * apart.rgb, apart.rgb);
        }
    }
    covariance -= outerProduct(mean.rgb, mean.rgb);
    with_mask -= mean.a * mean;
    vec3 gain = inverse(covariance) * with_mask.rgb;
    mean += own;
#ifdef TRUST
    colour = vec4(dot(gain, with_mask.rgb), with_mask.a, 0.0, 0.0);
#else
    colour = vec4(gain, mean.a - dot(gain, mean.rgb));
#endif
}
