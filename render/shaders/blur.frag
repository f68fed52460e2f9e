// Applies a Gaussian blur in one direction.
uniform sampler2D source;
uniform vec2 stride;

const int RADIUS = 10;
const float SIGMA = 4.0;

void main() {
    vec4 sum = vec4(0.0);
    float total = 0.0;
    for (int n = -RADIUS; n <= RADIUS; n++) {
        float weight = exp(-float(n * n) / (2.0 * SIGMA * SIGMA));
        sum += weight * texture(source, uv + float(n) * stride);
        total += weight;
    }
    colour = sum / total;
}
