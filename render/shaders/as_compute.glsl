// Runs the fragment shader that follows it for each pixel of a texture.
#extension GL_ARB_compute_shader : require
#extension GL_ARB_shader_image_load_store : require
layout(local_size_x = GROUP_SIDE, local_size_y = GROUP_SIDE) in;
#ifdef INTEGERS
writeonly uniform uimage2D target;
uvec4 colour;
#else
writeonly uniform image2D target;
vec4 colour;
#endif
uniform vec2 target_size;

vec2 uv, uv_px;
void fragment_main();

void main() {
    uv_px = vec2(gl_GlobalInvocationID.xy) + 0.5;
    uv = uv_px / target_size;
    if (any(greaterThan(uv_px, target_size))) return;
    fragment_main();
    imageStore(target, ivec2(gl_GlobalInvocationID.xy), colour);
}

#define main fragment_main

