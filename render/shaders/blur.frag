// Applies a Gaussian blur in one direction.
uniform sampler2D source;
uniform vec2 stride;
uniform float sigma;  // in strides

void main() {
    vec4 sum = vec4(0.0);
    float total = 0.0;
    int radius = int(ceil(2.5 * sigma));
    for (int n = -radius; n <= radius; n++) {
        float weight = exp(-float(n * n) / max(2.0 * sigma * sigma, 1e-6));
        sum += weight * textureLod(source, uv + float(n) * stride, 0.0);
        total += weight;
    }
    colour = sum / total;
}
