/* The HTTP client, against a thread that answers from a script. */
#include "testing.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>

#include "net/http.h"

#define NO_CONTENT "HTTP/1.1 204 No Content\r\n\r\n"

typedef struct turn {
    const char *awaited; /* What the request ends with; NULL ends the script. */
    const char *reply;
    bool hangs_up;
} turn;

static struct {
    const turn *script;
    pthread_t thread;
    int listener;
    int connections;
    char url[64];
    char heard[1024]; /* The last request. */
} peer;

static qd_http *http;
static qd_http_answer answer;
static qd_error err;

static void hear(int connection, const char *awaited)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    memset(peer.heard, 0, sizeof peer.heard);
    for (char *at = peer.heard; !strstr(peer.heard, awaited) && read(connection, at, 1) == 1; at++)
        if (strstr(peer.heard, "100-continue") && strstr(peer.heard, "\r\n\r\n") == at - 3)
            send(connection, go_on, strlen(go_on), MSG_NOSIGNAL);
}

static void *play_script(void *unused)
{
    int connection = -1;
    for (const turn *now = peer.script; now->awaited; now++) {
        if (connection < 0) {
            connection = accept(peer.listener, NULL, NULL);
            peer.connections++;
        }
        hear(connection, now->awaited);
        send(connection, now->reply, strlen(now->reply), MSG_NOSIGNAL);
        if (now->hangs_up) {
            close(connection);
            connection = -1;
        }
    }
    char ignored;
    while (read(connection, &ignored, 1) == 1)
        continue;
    close(connection);
    return unused;
}

static void begin(const turn *script, qd_http_options options)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t bytes = sizeof address;
    peer.listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(peer.listener, (struct sockaddr *)&address, bytes), 0);
    assert_int_equal(listen(peer.listener, 1), 0);
    assert_int_equal(getsockname(peer.listener, (struct sockaddr *)&address, &bytes), 0);
    snprintf(peer.url, sizeof peer.url, "http://127.0.0.1:%d/path", ntohs(address.sin_port));
    peer.script = script;
    peer.connections = 0;
    assert_int_equal(pthread_create(&peer.thread, NULL, play_script, NULL), 0);
    options.is_direct = true;
    assert_ok(qd_http_create(&options, &http, &err));
}

static void end(void)
{
    qd_http_destroy(http);
    pthread_join(peer.thread, NULL);
    close(peer.listener);
}

static qd_status ask(qd_http_request request)
{
    request.method = request.method ? request.method : "GET";
    request.url = request.url ? request.url : peer.url;
    return qd_http_send(http, &request, &answer, &err);
}

static void answers_come_on_one_connection_and_redirects_are_not_followed(void **state)
{
    (void)state;
    const turn script[] = {
        {"\r\n\r\n", .reply = "HTTP/1.1 307 Elsewhere\r\nLocation: /other\r\nContent-Length: 5\r\n\r\nmoved"},
        {"\r\n\r\n", .reply = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n"},
        {"\r\n\r\n", .reply = NO_CONTENT},
        {0},
    };
    begin(script, (qd_http_options){0});
    assert_ok(ask((qd_http_request){0}));
    assert_int_equal(answer.status, 307);
    assert_string_equal(answer.body, "moved");
    assert_string_equal(qd_http_header(http, "location"), "/other");
    assert_ok(ask((qd_http_request){.method = "HEAD"}));
    assert_string_equal(answer.body, "");
    assert_null(qd_http_header(http, "Location"));
    assert_ok(ask((qd_http_request){"POST", .headers = (const char *[]){"Key: value", NULL}}));
    end();
    assert_int_equal(peer.connections, 1);
    assert_non_null(strstr(peer.heard, "\r\nKey: value\r\n"));
    assert_non_null(strstr(peer.heard, "\r\nContent-Length: 0\r\n"));
}

static void a_range_of_a_file_goes_again_if_the_kept_connection_was_closed(void **state)
{
    (void)state;
    FILE *file = tmpfile();
    fputs("0123456789", file);
    fflush(file);
    qd_region range = {fileno(file), 2, 4};
    const turn script[] = {{"text", .reply = NO_CONTENT}, {"2345", "", true}, {"2345", .reply = NO_CONTENT}, {0}};
    begin(script, (qd_http_options){0});
    assert_ok(ask((qd_http_request){"POST", .body = qd_http_body_of_text("text")}));
    const char *const sends_at_once[] = {"Expect:", NULL};
    assert_ok(ask((qd_http_request){"PUT", .headers = sends_at_once, .body = qd_http_body_of_region(&range)}));
    end();
    fclose(file);
    assert_string_equal(strstr(peer.heard, "\r\n\r\n"), "\r\n\r\n2345");
}

static qd_status refuse_piece(void *context, const char *data, size_t bytes, qd_error *error)
{
    (void)context;
    return qd_fail(error, QD_DISK_FULL, "no room for %.*s", (int)QD_MIN(bytes, 1), data);
}

static void a_sink_gets_only_successes_and_memory_is_bounded(void **state)
{
    (void)state;
    const char *missing = "HTTP/1.1 404 Not Found\r\nContent-Length: 4\r\n\r\ngone";
    const turn script[] = {
        {"\r\n\r\n", missing, false},
        {"\r\n\r\n", missing, true},
        {"\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nx", true},
        {0},
    };
    begin(script, (qd_http_options){0});
    assert_ok(ask((qd_http_request){.sink = refuse_piece, .most_bytes = 4}));
    assert_string_equal(answer.body, "gone");
    assert_fails(ask((qd_http_request){.most_bytes = 3}), QD_TOO_LARGE, "larger than 3");
    assert_fails(ask((qd_http_request){.sink = refuse_piece}), QD_DISK_FULL, "no room for x");
    end();
}

static bool always(void *context)
{
    (void)context;
    return true;
}

static void short_answers_stalls_and_cancelling_end_a_request(void **state)
{
    (void)state;
    const turn script[] = {{"\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", true}, {0}};
    begin(script, (qd_http_options){0});
    assert_fails(ask((qd_http_request){0}), QD_UNAVAILABLE, "5 bytes");
    end();
    begin(&(turn){0}, (qd_http_options){.stall_s = 0.01});
    assert_fails(ask((qd_http_request){0}), QD_UNAVAILABLE, "silent for 10ms");
    end();
    begin(&(turn){0}, (qd_http_options){.is_cancelled = always});
    assert_fails(ask((qd_http_request){0}), QD_UNAVAILABLE, "cancelled");
    end();
}

static void bad_requests_are_refused_without_quoting_secrets(void **state)
{
    (void)state;
    begin(&(turn){0}, (qd_http_options){0});
    const char *place = peer.url + strlen("http://");
    assert_fails(ask((qd_http_request){.url = place}), QD_URI_FAILED, "http://");
    char url[128];
    snprintf(url, sizeof url, "ftp://%.60s", place);
    assert_fails(ask((qd_http_request){.url = url}), QD_URI_FAILED, "http://");
    snprintf(url, sizeof url, "http://user:secret@%.60s", place);
    assert_int_equal(ask((qd_http_request){.url = url}), QD_URI_FAILED);
    assert_null(strstr(err.message, "secret"));
    assert_fails(ask((qd_http_request){.headers = (const char *[]){"Key: secret\r\nOther: 1", NULL}}),
                 QD_INVALID_REQUEST, "'Key' has a line break");
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_come_on_one_connection_and_redirects_are_not_followed),
        cmocka_unit_test(a_range_of_a_file_goes_again_if_the_kept_connection_was_closed),
        cmocka_unit_test(a_sink_gets_only_successes_and_memory_is_bounded),
        cmocka_unit_test(short_answers_stalls_and_cancelling_end_a_request),
        cmocka_unit_test(bad_requests_are_refused_without_quoting_secrets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
