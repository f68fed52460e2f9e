// Takes the largest or the smallest value along a line.
uniform sampler2D source;
uniform vec2 stride;
uniform int reach;
uniform bool grows;

void main() {
    float low = 1.0, high = 0.0;
    for (int n = -reach; n <= reach; n++) {
        float value = textureLod(source, uv + float(n) * stride, 0.0).r;
        low = min(low, value);
        high = max(high, value);
    }
    colour = vec4(grows ? high : low);
}
