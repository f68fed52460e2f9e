// A V4L2 webcam for LD_PRELOAD, answering with the kernel's own structures. It is /dev/video2,
// with a metadata node at /dev/video3. The folder $CAMERA holds a frame for each mode, named
// FOURCC-WIDTH, and a file "busy", "forbidden" or "unplugged" puts it into that state.
// /dev/video10 is a loopback, which notes its format in "format" and its frames in "sent".
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

enum { BUFFERS = 4, BUFFER_BYTES = 2 << 20, MOST_FILES = 4096, FRAME_US = 20000, LOOPBACK = 10 };
static const unsigned FORMATS[] = {V4L2_PIX_FMT_YUYV, V4L2_PIX_FMT_MJPEG, V4L2_PIX_FMT_YUV420};
static const unsigned SIZES[][2] = {{320, 240}, {1280, 720}};

static int node_of[MOST_FILES], owner = -1, queued[BUFFERS];
static struct v4l2_pix_format current = {320, 240, V4L2_PIX_FMT_YUYV};
static struct v4l2_fract interval = {1, 30};

static const char* path_of(const char* name) {
    static __thread char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("CAMERA"), name);
    return path;
}

static int is(const char* state) { return !access(path_of(state), F_OK); }
static int fail(int code) { return errno = code, -1; }

int open64(const char* path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int), node;
    va_end(rest);
    if (sscanf(path, "/dev/video%d", &node) != 1)
        return ((int (*)(const char*, int, ...))dlsym(RTLD_NEXT, "open64"))(path, flags, mode);
    if (node == LOOPBACK) {
        int sent = open64(path_of("sent"), O_WRONLY | O_CREAT | O_APPEND, 0600);
        return node_of[sent] = node, sent;
    }
    if ((node != 2 && node != 3) || is("unplugged")) return fail(ENOENT);
    if (is("forbidden")) return fail(EACCES);
    int file = memfd_create("camera", MFD_CLOEXEC);
    node_of[file] = node;
    return ftruncate(file, BUFFERS * BUFFER_BYTES) ? -1 : file;
}

int open(const char*, int, ...) __attribute__((alias("open64")));

int close(int file) {
    if (file >= 0 && file < MOST_FILES) node_of[file] = 0;
    if (file == owner) owner = -1;
    return ((int (*)(int))dlsym(RTLD_NEXT, "close"))(file);
}

static int dequeue(int file, struct v4l2_buffer* buffer) {
    static char frame[BUFFER_BYTES];
    char name[32];
    usleep(FRAME_US);
    for (buffer->index = 0; !queued[buffer->index]; buffer->index++)
        if (buffer->index == BUFFERS - 1) return fail(EIO);
    queued[buffer->index] = 0;
    snprintf(name, sizeof name, "%.4s-%u", (char*)&current.pixelformat, current.width);
    FILE* stored = fopen(path_of(name), "rb");
    buffer->bytesused = fread(frame, 1, sizeof frame, stored);
    fclose(stored);
    gettimeofday(&buffer->timestamp, NULL);
    return pwrite(file, frame, buffer->bytesused, buffer->index * BUFFER_BYTES) < 0 ? -1 : 0;
}

static int answer_writer(unsigned request, struct v4l2_format* format) {
    if (request != VIDIOC_G_FMT && request != VIDIOC_S_FMT) return fail(ENOTTY);
    if (format->type != V4L2_BUF_TYPE_VIDEO_OUTPUT) return fail(EINVAL);
    struct v4l2_pix_format* wanted = &format->fmt.pix;
    FILE* noted = fopen(path_of("format"), "w");
    fprintf(noted, "%.4s %ux%u", (char*)&wanted->pixelformat, wanted->width, wanted->height);
    return fclose(noted);
}

static int answer(int file, unsigned request, void* data) {
    struct v4l2_capability* about = data;
    struct v4l2_fmtdesc* format = data;
    struct v4l2_frmsizeenum* size = data;
    struct v4l2_frmivalenum* rate = data;
    struct v4l2_captureparm* timing = &((struct v4l2_streamparm*)data)->parm.capture;
    struct v4l2_buffer* buffer = data;
    switch (request) {
    case VIDIOC_QUERYCAP:
        strcpy((char*)about->card, "Test Cam");
        about->capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING | V4L2_CAP_DEVICE_CAPS;
        about->device_caps = node_of[file] == 2 ? V4L2_CAP_VIDEO_CAPTURE : V4L2_CAP_META_CAPTURE;
        return 0;
    case VIDIOC_ENUM_FMT:
        if (format->index > 2 || format->type != V4L2_BUF_TYPE_VIDEO_CAPTURE) return fail(EINVAL);
        return format->pixelformat = FORMATS[format->index], 0;
    case VIDIOC_ENUM_FRAMESIZES:
        if (size->index > 1) return fail(EINVAL);
        size->type = V4L2_FRMSIZE_TYPE_DISCRETE;
        return memcpy(&size->discrete, SIZES[size->index], sizeof size->discrete), 0;
    case VIDIOC_ENUM_FRAMEINTERVALS:  // raw 720p is too much for USB 2
        if (rate->index > 1) return fail(EINVAL);
        int is_slow = rate->height == 720 && rate->pixel_format != V4L2_PIX_FMT_MJPEG;
        rate->type = V4L2_FRMIVAL_TYPE_DISCRETE;
        return rate->discrete = (struct v4l2_fract){1 + rate->index, is_slow ? 10 : 30}, 0;
    case VIDIOC_G_FMT:
        if (((struct v4l2_format*)data)->type != V4L2_BUF_TYPE_VIDEO_CAPTURE) return fail(EINVAL);
        return ((struct v4l2_format*)data)->fmt.pix = current, 0;
    case VIDIOC_S_FMT:
        if (is("busy") || (owner >= 0 && owner != file)) return fail(EBUSY);
        return owner = file, current = ((struct v4l2_format*)data)->fmt.pix, 0;
    case VIDIOC_G_PARM:
        return timing->capability = V4L2_CAP_TIMEPERFRAME, timing->timeperframe = interval, 0;
    case VIDIOC_S_PARM: return interval = timing->timeperframe, 0;
    case VIDIOC_REQBUFS: return ((struct v4l2_requestbuffers*)data)->count = BUFFERS, 0;
    case VIDIOC_QUERYBUF:
        return buffer->length = BUFFER_BYTES, buffer->m.offset = buffer->index * BUFFER_BYTES, 0;
    case VIDIOC_QBUF: return queued[buffer->index] = 1, 0;
    case VIDIOC_DQBUF: return dequeue(file, buffer);
    case VIDIOC_G_INPUT: return *(int*)data = 0;
    case VIDIOC_ENUMINPUT: case VIDIOC_STREAMON: case VIDIOC_STREAMOFF: return 0;
    default: return fail(ENOTTY);
    }
}

int ioctl(int file, unsigned long request, void* data) {
    if (file < 0 || file >= MOST_FILES || !node_of[file])
        return ((int (*)(int, unsigned long, void*))dlsym(RTLD_NEXT, "ioctl"))(file, request, data);
    if (node_of[file] == LOOPBACK) return answer_writer(request, data);
    return is("unplugged") ? fail(ENODEV) : answer(file, request, data);
}
