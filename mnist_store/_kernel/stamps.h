/* stamps(folder, names, out): what tells one version of each file from the next.
 *
 * Each name ends in a NUL, and gets four uint64 in `out`: inode, size, and the times of the last
 * write and change. Returns whether all were found. The twin is `_stamps` in pictures/folders.py.
 * Other threads run meanwhile, so that several folders can be looked at together. */

#if defined(__linux__) || defined(__APPLE__)
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000u + (uint64_t)time.tv_nsec;
}

static int stamp_files(const char *path, const char *name, const char *end, uint64_t *out, size_t count)
{
    const int folder = open(path, O_RDONLY | O_CLOEXEC);
    if (folder < 0)
        return 0;
    struct stat status;
    for (; count && name < end && !fstatat(folder, name, &status, 0); count--) {
        *out++ = (uint64_t)status.st_ino;
        *out++ = (uint64_t)status.st_size;
        *out++ = nanoseconds(status.st_mtim);
        *out++ = nanoseconds(status.st_ctim);
        name += strlen(name) + 1;
    }
    close(folder);
    return !count && name == end;
}
#else
#define stamp_files(path, name, end, out, count) 0
#endif

static PyObject *stamps(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *folder, *names;
    Py_ssize_t length;
    Py_buffer out;
    if (!PyArg_ParseTuple(arguments, "yy#w*", &folder, &names, &length, &out))
        return NULL;
    const int fits = is_aligned(&out, 8) && out.len % 32 == 0 && (!length || !names[length - 1]);
    int are_found = 0;
    if (fits) {
        Py_BEGIN_ALLOW_THREADS
        are_found = stamp_files(folder, names, names + length, out.buf, (size_t)out.len / 32);
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&out);
    return fits ? PyBool_FromLong(are_found) : refuse("each name needs a NUL, and four uint64");
}
