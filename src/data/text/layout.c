#include "data/text/layout.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "data/text/numeral.h"

/* The sample is the file's first records. Its first half may be titles, so the second shows what rows are like. */
enum {
    SAMPLE_RECORDS = 64,
    LEAST_SAMPLE_RECORDS = 8,
    SAMPLE_BYTES = 1 << 20,
};

typedef struct sampled_record {
    qd_text_place place;
    size_t width;
    size_t score; /* How much it looks like a row that is split at the right places. */
    bool has_text;
} sampled_record;

typedef struct sample {
    sampled_record records[SAMPLE_RECORDS];
    size_t count;
} sample;

typedef struct finder {
    qd_csv *records;
    qd_text_place start;
    sample sample;

    /* Of the sample's second half. */
    size_t usual_width;
    int *votes; /* For each column: above 0 if it holds numbers. */
    bool has_numbers;
    bool has_mostly_fractions;
} finder;

/* A malformed record ends the search as the file's end does. The separator may be the wrong one, and if not, whoever
 * reads the rows reports it. */
static qd_status read_record(qd_csv *records, qd_error *err)
{
    qd_status status;
    do
        status = qd_csv_read(records, err);
    while (status == QD_OK && records->record.count > 0 && records->record.width == 0);
    if (status != QD_INVALID_DATA)
        return status;
    records->record.count = 0;
    return QD_OK;
}

static void read_numeral(const qd_csv *records, size_t column, qd_numeral *numeral)
{
    const char *cell = qd_csv_cell(records, column);
    qd_numeral_read(numeral, cell, strlen(cell));
}

/* The separator */

/* A record that is split scores 1, and 1 for each character of a number, so that "1,5;2,5" scores higher at its
 * semicolon than at its commas. */
static sampled_record judge_record(const qd_csv *records)
{
    const qd_csv_record *record = &records->record;
    sampled_record judged = {record->place, record->width, .score = records->separator != ' '};
    for (size_t column = 0; column < record->width; column++) {
        qd_numeral numeral;
        read_numeral(records, column, &numeral);
        judged.score += qd_numeral_is_number(&numeral) ? strlen(qd_csv_cell(records, column)) : 0;
        judged.has_text |= numeral.kind == QD_NUMERAL_TEXT;
    }
    judged.score = record->count > 1 ? judged.score : 0;
    return judged;
}

static qd_status take_sample(finder *self, char separator, qd_error *err)
{
    qd_csv *records = self->records;
    sample *taken = &self->sample;
    records->separator = separator;
    records->lines.next = self->start;
    taken->count = 0;
    while (taken->count < (records->lines.next.offset < SAMPLE_BYTES ? SAMPLE_RECORDS : LEAST_SAMPLE_RECORDS)) {
        QD_TRY(read_record(records, err));
        if (records->record.count == 0)
            break;
        if (!records->record.is_comment)
            taken->records[taken->count++] = judge_record(records);
    }
    return QD_OK;
}

static qd_status guess_separator(finder *self, char *separator, qd_error *err)
{
    size_t best_score = 0;
    bool best_finds_numbers = false;
    *separator = ',';
    for (const char *candidate = "\t;,| "; *candidate; candidate++) {
        QD_TRY(take_sample(self, *candidate, err));
        size_t score = 0;
        bool has_text = false; /* In the last record, which is the least likely to be the header. */
        for (size_t i = self->sample.count / 2; i < self->sample.count; i++) {
            score += self->sample.records[i].score;
            has_text = self->sample.records[i].has_text;
        }
        /* Spaces also separate the words of a text, and some words are numbers. */
        if (score > best_score && !(*candidate == ' ' && has_text && best_finds_numbers)) {
            best_score = score;
            best_finds_numbers = score > self->sample.count - self->sample.count / 2;
            *separator = *candidate;
        }
    }
    return QD_OK;
}

/* Excel's "sep=;", which may be in quotes, and padded like a row. NUL for any other line, or none. */
static char declared_separator(const char *line)
{
    if (!line)
        return '\0';
    line += *line == '"';
    if (strncasecmp(line, "sep=", strlen("sep=")) != 0)
        return '\0';
    const char *rest = line + strlen("sep=");
    return *(rest[strspn(rest, (const char[]){*rest, '"', ' ', '\0'})] == '\0' ? rest : "");
}

static qd_status choose_separator(finder *self, qd_error *err)
{
    qd_text_lines *lines = &self->records->lines;
    self->start = lines->next;
    QD_TRY(qd_text_lines_read(lines, err));
    char separator = declared_separator(lines->text);
    if (separator)
        self->start = lines->next;
    else
        QD_TRY(guess_separator(self, &separator, err));
    return take_sample(self, separator, err);
}

/* What rows are like */

static size_t usual_width(const sample *taken)
{
    size_t width = 0;
    size_t most = 0;
    for (size_t i = taken->count / 2; i < taken->count; i++) {
        size_t alike = 0;
        for (size_t k = i; k < taken->count; k++)
            alike += taken->records[k].width == taken->records[i].width;
        if (alike > most || (alike == most && taken->records[i].width > width)) {
            most = alike;
            width = taken->records[i].width;
        }
    }
    return width;
}

static qd_status study_rows(finder *self, qd_error *err)
{
    self->usual_width = usual_width(&self->sample);
    self->votes = QD_NEW_ARRAY(int, self->usual_width);
    if (!self->votes)
        return qd_fail_memory(err);
    size_t numbers = 0;
    size_t fractions = 0;
    for (size_t i = self->sample.count / 2; i < self->sample.count; i++) {
        self->records->lines.next = self->sample.records[i].place;
        QD_TRY(read_record(self->records, err));
        for (size_t column = 0; column < self->usual_width; column++) {
            qd_numeral numeral;
            read_numeral(self->records, column, &numeral);
            bool is_number = qd_numeral_is_number(&numeral);
            /* In a short file, a number must outvote the header. */
            self->votes[column] += is_number ? 2 : -(numeral.kind == QD_NUMERAL_TEXT);
            numbers += is_number;
            fractions += is_number && numeral.mark;
        }
    }
    self->has_numbers = numbers > 0;
    self->has_mostly_fractions = 2 * fractions > numbers;
    return QD_OK;
}

/* The header */

/* What a record has in the columns where rows have numbers. */
typedef struct contents {
    size_t names;
    size_t numbers;
    size_t counted; /* The numbers that go 0, 1, 2, as pandas calls columns that have no names. */
    size_t gaps;    /* Words like NA. */
} contents;

typedef enum role {
    TITLE,
    SHORT_HEADER,
    COMMENTED_HEADER,
    HEADER,
    SHORT_ROW,
    ROW,
    HEADER_OR_ROW,
} role;

static contents contents_of(const finder *self)
{
    contents found = {0};
    for (size_t column = 0; column < QD_MIN(self->usual_width, self->records->record.width); column++) {
        const char *cell = qd_csv_cell(self->records, column);
        if (self->votes[column] <= 0 || !*cell)
            continue;
        qd_numeral numeral;
        read_numeral(self->records, column, &numeral);
        found.names += numeral.kind == QD_NUMERAL_TEXT;
        found.gaps += numeral.kind == QD_NUMERAL_MISSING;
        found.numbers += qd_numeral_is_number(&numeral);
        found.counted += cell[strspn(cell, "0123456789")] == '\0' && strtoull(cell, NULL, 10) == found.counted;
    }
    return found;
}

/* For a record that has numbers, and the width of a header. */
static role role_of_numbers(const finder *self, const contents *found, role above)
{
    if (found->names > found->numbers && above != HEADER)
        return HEADER;
    if (found->counted < found->numbers || (above != TITLE && above != SHORT_HEADER))
        return ROW;
    if (found->names > 0 || !*qd_csv_cell(self->records, 0) || self->has_mostly_fractions)
        return HEADER;
    return found->counted > 1 ? HEADER_OR_ROW : ROW;
}

/* `above` is the role of the record that the layout was last taken from. */
static role role_of(const finder *self, const contents *found, role above)
{
    const qd_csv_record *record = &self->records->record;
    bool is_prose = record->is_comment || self->records->separator == ' ';
    bool fits = is_prose ? record->width == self->usual_width : record->width >= self->usual_width;
    if (record->is_comment)
        return fits ? COMMENTED_HEADER : TITLE;
    if (!self->has_numbers && above == HEADER)
        return ROW;
    if (found->numbers > 0 && fits)
        return role_of_numbers(self, found, above);
    if (found->names == 0 && found->numbers + found->gaps > 0)
        return record->width < self->usual_width ? SHORT_ROW : ROW;
    if (fits)
        return found->names > 0 || !self->has_numbers ? HEADER : ROW;
    return !is_prose && record->width > 1 ? SHORT_HEADER : TITLE;
}

/* Whatever follows a header or a short row is read as a row, so that a damaged one is reported and not passed over.
 * Only a full header shows that they were titles. */
static bool supersedes(role later, role above)
{
    return later == HEADER || (later < HEADER && above < HEADER && (above != COMMENTED_HEADER || later == above));
}

static qd_status find_header(finder *self, qd_table_layout *layout, qd_error *err)
{
    qd_csv *records = self->records;
    const qd_csv_record *record = &records->record;
    records->lines.next = self->start;
    role above = TITLE;
    for (bool is_first = true; records->lines.next.offset <= self->sample.records[self->sample.count - 1].place.offset;
         is_first = false) {
        QD_TRY(read_record(records, err));
        contents found = contents_of(self);
        role its_role = record->count > 0 ? role_of(self, &found, above) : ROW;
        if (its_role == ROW)
            break;
        if (its_role == HEADER_OR_ROW)
            return qd_fail(err, QD_INVALID_DATA,
                           "line %zu counts 0, 1 and so on, so it may be a row or the header that pandas writes; "
                           "give the columns names in a header",
                           record->place.line);
        if (supersedes(its_role, above)) {
            bool is_header = its_role != TITLE;
            *layout = (qd_table_layout){
                .has_title = !is_first || !is_header,
                .has_header = is_header,
                .header_has_numbers = its_role == HEADER && found.numbers > 0,
                .header = record->place,
                .rows = records->lines.next,
            };
            above = its_role;
        } else if (its_role == SHORT_ROW && above < HEADER) {
            above = SHORT_ROW;
        }
    }
    return QD_OK;
}

static qd_status find_layout(finder *self, qd_table_layout *layout, qd_error *err)
{
    QD_TRY(choose_separator(self, err));
    *layout = (qd_table_layout){.rows = self->start};
    if (self->sample.count == 0)
        return QD_OK;
    QD_TRY(study_rows(self, err));
    return find_header(self, layout, err);
}

qd_status qd_table_layout_find(qd_csv *records, qd_table_layout *layout, qd_error *err)
{
    finder self = {.records = records};
    qd_status status = find_layout(&self, layout, err);
    qd_free(self.votes);
    return status;
}
