// Ray-traces the scene of demo:gl. Highlights go past 1, as a float texture allows.
uniform vec4 red, yellow, blue;  // centre and radius
uniform vec4 view;  // left, bottom, right and top, at a distance of 1
uniform float ground;

const vec3 SUN = vec3(-0.48, 0.72, -0.5);
const float FAR = 1e4;

float distance_to(vec4 ball, vec3 from, vec3 ray) {
    vec3 offset = ball.xyz - from;
    float along = dot(offset, ray), square = ball.w * ball.w - dot(offset, offset) + along * along;
    return square > 0.0 && along > 0.0 ? along - sqrt(square) : FAR;
}

float light_past(vec4 ball, vec3 at) {
    vec3 offset = ball.xyz - at;
    return smoothstep(0.8, 1.2, length(cross(offset, SUN)) / ball.w);
}

vec3 backdrop(vec3 ray) {
    vec3 haze = vec3(0.86, 0.88, 0.9);
    if (ray.y > -1e-3) return mix(haze, vec3(0.3, 0.52, 0.82), smoothstep(0.0, 0.15, ray.y));
    vec3 at = ray * ground / ray.y;
    float squares = clamp(sin(at.x * 2.4) * sin(at.z * 2.4) * 400.0 / (at.z * at.z), -1.0, 1.0);
    float light = light_past(red, at) * light_past(yellow, at) * light_past(blue, at);
    vec3 tile = vec3(0.56, 0.6, 0.58) + 0.09 * squares;
    return mix(haze, tile * (0.62 + 0.38 * light), exp(-0.003 * at.z * at.z));
}

void meet(vec4 ball, vec3 paint, vec3 ray, inout float nearest, inout vec3 seen) {
    float away = distance_to(ball, vec3(0), ray);
    if (away >= nearest) return;
    vec3 normal = (ray * away - ball.xyz) / ball.w;
    float gloss = pow(max(dot(reflect(ray, normal), SUN), 0.0), 40.0);
    nearest = away;
    seen = paint * (0.45 + 0.1 * normal.y + 0.5 * max(dot(normal, SUN), 0.0)) + 0.9 * gloss;
}

void main() {
    vec3 total = vec3(0);
    for (int n = 0; n < 2; n++) {  // two samples a pixel
        vec2 at = uv + fwidth(uv) * (0.5 * n - 0.25);
        vec3 ray = normalize(vec3(mix(view.xy, view.zw, at), 1)), seen = backdrop(ray);
        float nearest = FAR;
        meet(red, vec3(0.92, 0.14, 0.16), ray, nearest, seen);
        meet(yellow, vec3(1.0, 0.8, 0.12), ray, nearest, seen);
        meet(blue, vec3(0.16, 0.42, 0.95), ray, nearest, seen);
        total += seen / 2.0;
    }
    colour = vec4(total, 1);
}
