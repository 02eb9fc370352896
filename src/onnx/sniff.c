#include "onnx/sniff.h"

#include <string.h>

#include "base/numbers.h"

enum {
    HEAD_BYTES = 256
};

typedef struct signature {
    size_t offset;
    const char *magic;
    const char *also; /* Must occur somewhere in the head too, unless it is NULL. */
    const char *description;
} signature;

#define CHECKPOINT "a PyTorch checkpoint; export the model with torch.onnx.export"
#define EXPORT "; convert the model to ONNX"

static const signature signatures[] = {
    {0, "version https://git-lfs", NULL, "a Git LFS pointer; fetch the real file with 'git lfs pull'"},
    {0, "PK\3\4", ".pkl", CHECKPOINT},
    {0, "PK\3\4", ".npy", "an .npz file, which is data and not a model"},
    {0, "PK\3\4", NULL, "a zip archive with no .onnx file in it"},
    {0, "\x80\x02\x8a\x0a", NULL, CHECKPOINT},
    {0, "\x80\x04\x95", NULL, "a Python pickle" EXPORT},
    {0, "\x93NUMPY", NULL, "an .npy file, which is data and not a model"},
    {0, "\x89HDF", NULL, "an HDF5 (Keras) file" EXPORT},
    {0, "GGUF", NULL, "a GGUF file" EXPORT},
    {4, "TFL3", NULL, "a TensorFlow Lite model" EXPORT},
    {4, "ORTM", NULL, "ONNX Runtime's .ort format; give the .onnx file that it was made from"},
    {8, "{\"", "\"dtype\"", "a safetensors file, which has weights but no graph" EXPORT},
    {0, "<", NULL, "a web page or XML; check what the download returned"},
};

static bool matches(const qd_mapping *file, const signature *known)
{
    size_t magic_bytes = strlen(known->magic);
    if (file->bytes < known->offset + magic_bytes || memcmp(file->data + known->offset, known->magic, magic_bytes) != 0)
        return false;
    return !known->also || memmem(file->data, QD_MIN(file->bytes, HEAD_BYTES), known->also, strlen(known->also));
}

/* A model starts with a control character: the tag of its IR version. */
static bool is_text(const qd_mapping *file)
{
    for (size_t i = 0; i < QD_MIN(file->bytes, HEAD_BYTES); i++) {
        uint8_t byte = file->data[i];
        if ((byte < ' ' || byte > '~') && byte != '\t' && byte != '\n' && byte != '\r')
            return false;
    }
    return file->bytes > 0;
}

const char *qd_sniff_non_model(const qd_mapping *file)
{
    for (size_t i = 0; i < QD_COUNT(signatures); i++)
        if (matches(file, &signatures[i]))
            return signatures[i].description;
    return is_text(file) ? "text; give the binary .onnx file" : NULL;
}
