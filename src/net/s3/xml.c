#include "net/s3/xml.h"

#include <ctype.h>
#include <expat.h>
#include <limits.h>
#include <string.h>

#include "base/memory.h"

typedef struct reader {
    qd_arena *arena;
    qd_xml *open;
    QD_LIST(char) text; /* Since the last tag. */
} reader;

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    reader *self = context;
    qd_xml *element = QD_ARENA_NEW(self->arena, qd_xml, 1);
    if (self->arena->failed)
        return;
    qd_xml *parent = self->open;
    *element = (qd_xml){.name = qd_arena_strdup(self->arena, name), .parent = parent};
    if (parent->last_child)
        parent->last_child->next = element;
    else
        parent->first_child = element;
    parent->last_child = element;
    self->open = element;
    self->text.count = 0;
}

static void on_text(void *context, const char *text, int bytes)
{
    reader *self = context;
    if (!qd_list_reserve(&self->text, (size_t)bytes)) {
        self->arena->failed = true;
        return;
    }
    memcpy(self->text.items + self->text.count, text, (size_t)bytes);
    self->text.count += (size_t)bytes;
}

static void on_end(void *context, const char *name)
{
    (void)name;
    reader *self = context;
    if (self->arena->failed)
        return;
    size_t bytes = self->open->first_child ? 0 : self->text.count;
    self->open->text = qd_arena_copy(self->arena, bytes ? self->text.items : "", bytes);
    self->open = self->open->parent;
}

static enum XML_Error run(reader *self, const char *text, size_t bytes)
{
    if (bytes > INT_MAX)
        return XML_ERROR_SYNTAX;
    XML_Parser parser = XML_ParserCreate(NULL);
    if (!parser)
        return XML_ERROR_NO_MEMORY;
    XML_SetUserData(parser, self);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    enum XML_Error fault = XML_Parse(parser, text, (int)bytes, XML_TRUE) ? XML_ERROR_NONE : XML_GetErrorCode(parser);
    XML_ParserFree(parser);
    return fault;
}

qd_status qd_xml_parse(const char *text, size_t bytes, qd_arena *arena, const qd_xml **document, qd_error *err)
{
    qd_xml *top = QD_ARENA_NEW(arena, qd_xml, 1);
    if (!top)
        return qd_fail_memory(err);
    /* A server that takes long sends spaces meanwhile, which XML does not allow before its declaration. */
    size_t spaces = 0;
    while (spaces < bytes && isspace((unsigned char)text[spaces]))
        spaces++;

    reader self = {.arena = arena, .open = top};
    enum XML_Error fault = run(&self, text + spaces, bytes - spaces);
    qd_free(self.text.items);
    if (fault != XML_ERROR_NONE)
        *top = (qd_xml){0};
    *document = top;
    return fault == XML_ERROR_NO_MEMORY ? qd_fail_memory(err) : qd_arena_status(arena, err);
}

const qd_xml *qd_xml_child(const qd_xml *element, const char *name)
{
    const qd_xml *child = element ? element->first_child : NULL;
    while (child && strcmp(child->name, name) != 0)
        child = child->next;
    return child;
}

const char *qd_xml_text(const qd_xml *element, const char *name)
{
    const qd_xml *child = qd_xml_child(element, name);
    return child ? child->text : "";
}
