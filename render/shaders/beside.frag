// Puts two models' styled pictures into one: as HALVES, as a WIPE, or as their DIFFERENCE.
uniform sampler2D first;
uniform sampler2D second;
uniform int divide;      // the first column of the second
uniform int line_width;
uniform float gain;      // from a difference of colours to how strongly it is marked

void main() {
    ivec2 point = ivec2(uv_px);
#if defined(HALVES)
    bool is_second = point.x >= divide;
    colour = is_second ? texelFetch(second, point - ivec2(divide, 0), 0) : texelFetch(first, point, 0);
#elif defined(WIPE)
    colour = point.x >= divide ? texelFetch(second, point, 0) : texelFetch(first, point, 0);
    if (abs(2 * (point.x - divide) + 1) < 2 * line_width) colour = vec4(1.0);
#else
    vec3 apart = abs(texelFetch(first, point, 0).rgb - texelFetch(second, point, 0).rgb);
    float grey = dot(texelFetch(picture, point, 0).rgb, vec3(0.2126, 0.7152, 0.0722));
    float strength = min(max(apart.r, max(apart.g, apart.b)) * gain, 1.0);
    colour = vec4(mix(vec3(0.08 + 0.45 * grey), vec3(1.0, 0.55, 0.1), strength), 1.0);
#endif
}
