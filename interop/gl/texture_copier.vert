#version 330 core
// Transform feedback writes RUN texels per vertex to a buffer. RUN is _RUN in texture_copier.py.
const int RUN = 16;
uniform sampler2D image;
out vec3 rgb[RUN];

void main() {
    ivec2 size = textureSize(image, 0);
    for (int n = 0; n < RUN; n++) {
        int at = min(gl_VertexID * RUN + n, size.x * size.y - 1);
        rgb[n] = texelFetch(image, ivec2(at % size.x, at / size.x), 0).rgb;
    }
}
