// Draws four thin rectangles along the inside of each detection's box. Spare ones have no area.
uniform sampler2D cells;  // as in detection_table.py
uniform vec2 pixel;
uniform int line_width;
out vec2 uv;
flat out int detection;

void main() {
    detection = gl_VertexID / 24 + 1;
    int side = gl_VertexID / 6 % 4, corner = gl_VertexID % 6 - gl_VertexID % 6 / 3 * 2;
    vec4 box;
    for (int n = 0; n < 4; n++) box[n] = ceil(texelFetch(cells, ivec2(n, detection), 0).r - 0.5);
    if (side < 2) box[side + 2] = min(box[side + 2], box[side] + float(line_width));
    else box[side - 2] = max(box[side - 2], box[side] - float(line_width));
    bool is_spare = float(detection) > texelFetch(cells, ivec2(0, 0), 0).r;
    uv = is_spare ? vec2(0.0) : mix(box.xy, box.zw, vec2(corner & 1, corner >> 1)) * pixel;
    gl_Position = vec4(uv * 2.0 - 1.0, 0.0, 1.0);
}
