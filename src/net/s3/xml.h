/* The XML that S3 and STS answer in, as a tree of elements. Attributes are left out. */
#ifndef QD_NET_S3_XML_H
#define QD_NET_S3_XML_H

#include "base/arena.h"

typedef struct qd_xml {
    const char *name;
    char *text; /* Empty if the element has children. */
    struct qd_xml *parent;
    struct qd_xml *first_child;
    struct qd_xml *last_child;
    struct qd_xml *next;
} qd_xml;

/* Gives a node above the outermost element. It has no child if the text is not XML, so only memory can fail. */
qd_status qd_xml_parse(const char *text, size_t bytes, qd_arena *arena, const qd_xml **document, qd_error *err);

/* The first child of that name, or NULL. Accepts NULL. */
const qd_xml *qd_xml_child(const qd_xml *element, const char *name);

/* That child's text, or "". */
const char *qd_xml_text(const qd_xml *element, const char *name);

#endif
