// Declares what a shader takes and gives. as_compute.glsl is its twin.
in vec2 uv;
out vec4 colour;
#define uv_px gl_FragCoord.xy

