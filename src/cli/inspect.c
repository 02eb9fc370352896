/* quantd inspect: what is in a model, and whether quantd can run it. */
#include "base/numbers.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/survey.h"
#include "onnx/onnx.h"

static void print_string(const json_t *object, const char *key)
{
    qd_print_text(stdout, json_string_value(json_object_get(object, key)));
}

static json_int_t integer_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void print_type(const json_t *tensor)
{
    const json_t *shape = json_object_get(tensor, "shape");
    print_string(tensor, "type");
    fputs(json_is_array(shape) ? " [" : " of any shape", stdout);
    size_t axis;
    json_t *dim;
    json_array_foreach(shape, axis, dim) {
        fputs(axis > 0 ? ", " : "", stdout);
        if (json_is_integer(dim))
            printf("%" JSON_INTEGER_FORMAT, json_integer_value(dim));
        else
            qd_print_text(stdout, json_is_string(dim) ? json_string_value(dim) : "?");
    }
    fputs(json_is_array(shape) ? "]" : "", stdout);
}

static void print_opset(const json_t *opset)
{
    print_string(opset, "domain");
    printf(" %" JSON_INTEGER_FORMAT, integer_of(opset, "version"));
}

static void print_port(const json_t *port)
{
    print_string(port, "name");
    fputs(": ", stdout);
    print_type(port);
}

static void print_layer(const json_t *layer)
{
    printf("%9s  ", qd_format_file_size((double)integer_of(layer, "bytes")).text);
    print_string(layer, "name");
    fputs(": ", stdout);
    print_string(layer, "op");
    fputs(", ", stdout);
    print_type(json_object_get(layer, "weight"));
}

static void print_operator(const json_t *count)
{
    printf("%5" JSON_INTEGER_FORMAT "  ", integer_of(count, "nodes"));
    print_string(count, "op");
}

static void print_name(const json_t *name)
{
    qd_print_text(stdout, json_string_value(name));
}

static void print_section(const char *title, const json_t *items, void (*print_item)(const json_t *item))
{
    printf("%s:%s\n", title, json_array_size(items) > 0 ? "" : " none");
    size_t index;
    json_t *item;
    json_array_foreach(items, index, item) {
        fputs("  ", stdout);
        print_item(item);
        putchar('\n');
    }
}

static qd_status print_survey(const json_t *survey, qd_error *err)
{
    if (!survey)
        return qd_fail_memory(err);
    printf("IR version: %" JSON_INTEGER_FORMAT "\n", integer_of(survey, "ir_version"));
    printf("Weights: %s\n", qd_format_file_size((double)integer_of(survey, "weight_bytes")).text);
    print_section("Opsets", json_object_get(survey, "opsets"), print_opset);
    print_section("Inputs", json_object_get(survey, "inputs"), print_port);
    print_section("Outputs", json_object_get(survey, "outputs"), print_port);
    print_section("Layers with weights", json_object_get(survey, "layers"), print_layer);
    print_section("Operators", json_object_get(survey, "operators"), print_operator);
    print_section("Unsupported operators", json_object_get(survey, "unsupported"), print_name);
    if (json_is_string(json_object_get(survey, "problem"))) {
        fputs("quantd cannot run this model: ", stdout);
        print_string(survey, "problem");
        putchar('\n');
    }
    return QD_OK;
}

static qd_status inspect(const char *path, bool as_json, qd_error *err)
{
    qd_graph *graph;
    QD_TRY(qd_onnx_read(&(qd_onnx_source){path, .data_is_beside = true}, &graph, NULL, err));
    json_t *survey = qd_survey(graph);
    qd_graph_destroy(graph);
    qd_status status = as_json ? qd_print_json(survey, err) : print_survey(survey, err);
    json_decref(survey);
    return status;
}

int qd_command_inspect(int argc, char **argv)
{
    const char *model = NULL;
    bool as_json = false;
    const qd_option options[] = {
        {"MODEL", .help = "the ONNX file", .text = &model, .required = true},
        {"--json", .help = "print one JSON object instead of text", .flag = &as_json},
    };
    const qd_usage usage = {"inspect", "Lists a model's inputs, outputs, opsets, layers and operators.", options,
                            .option_count = QD_COUNT(options)};
    int exit_status;
    if (!qd_options_parse(&usage, argc, argv, &exit_status))
        return exit_status;
    qd_error err;
    return qd_command_exit(inspect(model, as_json, &err), &err);
}
