/* The normal form of URIs, and the policy over them. Nothing here opens a connection. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/file.h"
#include "net/uri/local.h"
#include "store/path.h"
#include "testing.h"

static qd_error err;

/* The normal form */

static void spellings_of_one_place_become_one(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"HTTP://Files.Example:80", "http://files.example/"},
        {"https://files.example:0443/A", "https://files.example/A"},
        {"https://files.example:80/", "https://files.example:80/"},
        {"http://files.example:/?a", "http://files.example/?a"},
        {"http://[0:0::1]:08080/x", "http://[::1]:8080/x"},
        {"http://h/a/./b/../c", "http://h/a/c"},
        {"http://h/a/%2e%2E/b/.", "http://h/b/"},
        {"http://h/../../a/..", "http://h/"},
        {"http://h/a//../b//c", "http://h/a/b//c"},
        {"http://h/%64ata/%7e%3d=%2f", "http://h/data/~%3D=%2F"},
        {"http://h/a b/\xc3\xa9\\..x", "http://h/a%20b/%C3%A9%5C..x"},
        {"http://h/a?sig=%2f%41/../x y\r\n", "http://h/a?sig=%2f%41/../x%20y%0D%0A"},
        {"S3://Bucket/day%3D1/a+b%3F", "s3://bucket/day=1/a+b%3F"},
        {"file:/data//a/", "file:///data/a/"},
        {"FILE://LocalHost/data//../b", "file:///b"},
        {"file:///", "file:///"},
        {"file:///data/%252e%252e", "file:///data/%252e%252e"},
    };
    for (size_t i = 0; i < QD_COUNT(cases); i++) {
        qd_uri uri;
        assert_ok(qd_uri_parse(cases[i][0], &uri, &err));
        assert_string_equal(uri.text, cases[i][1]);
    }
}

static void what_is_ambiguous_is_refused_unquoted(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "must start with"},
        {"/data/SECRET", "must start with"},
        {"ftp://h/SECRET", "must start with"},
        {" http://h/", "must start with"},
        {"http:/h/", "two slashes"},
        {"http:///h", "a host"},
        {"http://user:SECRET@h/", "no user"},
        {"http://h\\@other/", "no user"},
        {"http://h\\other/", "only letters"},
        {"http://h%2eother/", "only letters"},
        {"http://h:8o/", "only letters"},
        {"http://h:0/", "a port"},
        {"http://h:99999999999999999999999/", "a port"},
        {"http://[::1/", "IPv6"},
        {"http://[::1%25lo]/", "IPv6"},
        {"s3://bucket:80/", "only letters"},
        {"http://h/a#SECRET", "fragment"},
        {"http://h/100%?SECRET", "%25"},
        {"http://h/a%00", "control"},
        {"http://h/a\r\nb", "control"},
        {"http://h/a/..%2fb", "'..'"},
        {"http://h/a/..\\b", "'..'"},
        {"http://h/a/..;x/b", "'..'"},
        {"http://h/a/%252e%252e/b", "'..'"},
        {"file://host/a", "three slashes"},
        {"file:///a%2Fb", "slash"},
        {"s3://bucket/a?SECRET", "query"},
    };
    for (size_t i = 0; i < QD_COUNT(cases); i++) {
        qd_uri uri;
        assert_fails(qd_uri_parse(cases[i][0], &uri, &err), QD_INVALID_REQUEST, cases[i][1]);
        assert_null(strstr(err.message, "SECRET"));
    }
}

static void a_long_uri_is_never_cut(void **state)
{
    (void)state;
    char text[QD_URI_BYTES + 1] = "http://h/";
    memset(text + strlen(text), 'a', QD_URI_BYTES - 1 - strlen(text));
    qd_uri longest;
    qd_uri uri;
    assert_ok(qd_uri_parse(text, &longest, &err));
    assert_fails(qd_uri_with_ending(&longest, 0, "b", &uri, &err), QD_INVALID_REQUEST, "fewer than");
    assert_fails(qd_uri_resolve(&longest, "?b", &uri, &err), QD_INVALID_REQUEST, "fewer than");
    text[QD_URI_BYTES - 2] = ' ';
    assert_fails(qd_uri_parse(text, &uri, &err), QD_INVALID_REQUEST, "fewer than");
}

/* The policy */

static qd_uri_policy policy_of(const char *prefixes)
{
    qd_uri_policy policy = {0};
    assert_ok(qd_uri_policy_add(prefixes, &policy, &err));
    return policy;
}

static void prefixes_cover_whole_segments(void **state)
{
    (void)state;
    static const struct {
        const char *prefixes;
        const char *text;
        bool is_allowed;
    } cases[] = {
        {"http://h/data", "http://h/data", true},
        {"http://h/data", "http://h/data?SECRET", true},
        {"HTTP://H:80/%64ata", "http://h/x/../data/m", true},
        {"http://h/data", "http://h/data-private/m?SECRET", false},
        {"http://h/data", "http://h/data%2Fm", false},
        {"http://h/data", "http://h/Data/m", false},
        {"http://h/data", "http://h/data/%2e%2e/m", false},
        {"http://h/data", "http://h/?/data/SECRET", false},
        {"http://h/data/", "http://h/data", false},
        {"http://h", "http://h/m", true},
        {"http://h", "https://h/m", false},
        {"http://h", "http://h.example/m", false},
        {"http://h", "http://h:8080/m", false},
        {"http://h:80", "http://h:80@other/SECRET", false},
        {"http://h:81", "http://h:810/", false},
        {"s3://models", "s3://models/m", true},
        {"s3://models", "s3://models-private/m", false},
        {"s3://models/a", "s3://models/a/../../other/a/m", false},
        {"file:///data", "file:/data/m", true},
        {"file:///data", "file:///data//../m", false},
        {"file:///", "file:///m", true},
        {"file:///data\n\ts3://models ", "s3://models/m", true},
    };
    for (size_t i = 0; i < QD_COUNT(cases); i++) {
        qd_uri_policy policy = policy_of(cases[i].prefixes);
        qd_uri uri;
        if (cases[i].is_allowed) {
            assert_ok(qd_uri_policy_admit(&policy, cases[i].text, &uri, &err));
        } else {
            assert_fails(qd_uri_policy_admit(&policy, cases[i].text, &uri, &err), QD_FORBIDDEN, "--allow-uri");
            assert_null(strstr(err.message, "SECRET"));
        }
        qd_uri_policy_deinit(&policy);
        assert_int_equal(qd_uri_policy_admit(&policy, cases[i].text, &uri, &err), QD_FORBIDDEN);
    }
}

static void redirects_stay_within_http_and_the_policy(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"n?x=http://y/", "https://h/data/a/n?x=http://y/"},
        {"../n#part", "https://h/data/n"},
        {"/data/n", "https://h/data/n"},
        {"?other", "https://h/data/a/m?other"},
        {"//cdn/n", "https://cdn/n"},
        {"HTTPS://CDN", "https://cdn/"},
        {"../../n", NULL},
        {"//other/data/n", NULL},
        {"http://h/data/n", NULL},
        {"https://user@cdn/", NULL},
        {"file:///data/n", NULL},
        {"s3://models/n", NULL},
    };
    qd_uri_policy policy = policy_of("https://h/data https://cdn file:///data s3://models");
    qd_uri from;
    assert_ok(qd_uri_parse("https://h/data/a/m?key=b/c", &from, &err));
    for (size_t i = 0; i < QD_COUNT(cases); i++) {
        qd_uri to;
        if (cases[i][1]) {
            assert_ok(qd_uri_policy_follow(&policy, &from, cases[i][0], &to, &err));
            assert_string_equal(to.text, cases[i][1]);
        } else {
            assert_fails(qd_uri_policy_follow(&policy, &from, cases[i][0], &to, &err), QD_FORBIDDEN, "--allow-uri");
        }
    }
    qd_uri_policy_deinit(&policy);
}

/* Whether the most careless of servers would stay in /data: it decodes for as long as it can, splits at backslashes
 * too, drops what follows a semicolon, and merges slashes. */
static bool careless_server_stays_inside(const qd_uri *uri)
{
    char path[QD_URI_BYTES];
    snprintf(path, sizeof path, "%.*s", (int)(uri->query_at - uri->path_at), uri->text + uri->path_at);
    for (size_t i = strlen(path); i-- > 0;) {
        while (path[i] == '%' && strspn(path + i + 1, "0123456789abcdefABCDEF") >= 2) {
            path[i] = (char)strtol((const char[]){path[i + 1], path[i + 2], '\0'}, NULL, 16);
            memmove(path + i + 1, path + i + 3, strlen(path + i + 3) + 1);
        }
    }
    char *rest = path;
    const char *first = strtok_r(rest, "/\\", &rest);
    int depth = first && strcmp(first, "data") == 0;
    for (char *name; depth > 0 && (name = strtok_r(NULL, "/\\", &rest));) {
        name[strcspn(name, ";")] = '\0';
        depth += strcmp(name, "..") == 0 ? -1 : name[0] && strcmp(name, ".") != 0;
    }
    return depth > 0;
}

static void whatever_is_admitted_is_normal_and_inside(void **state)
{
    (void)state;
    static const char *const starts[] = {"http://h/data/", "http://h/data", "HTTP://H:80/", "http://h"};
    static const char *const pieces[] = {"/",  "/",   "/",  "..",    "..",     ".",   "%2e", "%2E%2e", "%2f", "%5c",
                                         "\\", "%25", "2e", "%252e", "%252F",  "%3b", ";",   "@",      ":",   "?",
                                         "#",  " ",   "%",  "data",  "%64ata", "-x",  "h",   "80",     "\xff"};
    qd_uri_policy policy = policy_of("http://h/data");
    seed_random();
    int admitted = 0;
    for (int round = 0; round < 50000; round++) {
        char text[256];
        char *end = stpcpy(text, starts[random_below(QD_COUNT(starts))]);
        for (int count = random_int(0, 8); count > 0; count--)
            end = stpcpy(end, pieces[random_below(QD_COUNT(pieces))]);
        qd_uri uri;
        qd_uri again;
        if (qd_uri_policy_admit(&policy, text, &uri, &err) != QD_OK)
            continue;
        admitted++;
        assert_ok(qd_uri_parse(uri.text, &again, &err));
        assert_string_equal(again.text, uri.text);
        if (uri.path_at != strlen("http://h") || !careless_server_stays_inside(&uri))
            fail_msg("%s is admitted as %s", text, uri.text);
    }
    assert_in_range(admitted, 5000, 45000);
    qd_uri_policy_deinit(&policy);
}

/* Files. The folder `in` is allowed, and `out` beside it is not. */

static qd_local_path top;
static qd_uri_policy file_policy;

static qd_uri uri_of(const char *path)
{
    char text[2 * PATH_MAX];
    snprintf(text, sizeof text, "file://%s/%s", top.text, path);
    qd_uri uri;
    assert_ok(qd_uri_parse(text, &uri, &err));
    return uri;
}

static int make_folders(void **state)
{
    (void)state;
    top = (qd_local_path){"/tmp/quantd-uri-XXXXXX"};
    assert_true(mkdtemp(top.text) && chdir(top.text) == 0);
    assert_ok(qd_make_folders("in/folder", &err));
    assert_ok(qd_make_folders("out", &err));
    assert_ok(qd_file_write("in/folder/file", "1", 1, QD_NO_SYNC, &err));
    assert_ok(qd_file_write("out/file", "22", 2, QD_NO_SYNC, &err));
    assert_true(symlink("folder", "in/near") == 0 && symlink("../out", "in/far") == 0);
    assert_true(symlink("../out/file", "in/link") == 0 && mkfifo("in/pipe", 0600) == 0);
    file_policy = policy_of(uri_of("in").text);
    return 0;
}

static int remove_folders(void **state)
{
    (void)state;
    qd_uri_policy_deinit(&file_policy);
    qd_local_path_remove(&top);
    return 0;
}

static qd_status read_file(const char *path)
{
    qd_uri uri = uri_of(path);
    qd_region file;
    qd_status status = qd_local_open(&file_policy, &uri, &file, &err);
    assert_true(status != QD_OK || file.bytes == 1);
    qd_region_close(&file);
    return status;
}

static qd_status write_file(const char *path, bool commits)
{
    qd_uri uri = uri_of(path);
    qd_local_draft draft;
    qd_status status = qd_local_begin(&draft, &file_policy, &uri, &err);
    if (status == QD_OK)
        status = qd_local_append(&draft, "3", 1, &err);
    if (status == QD_OK && commits)
        status = qd_local_commit(&draft, &err);
    qd_local_deinit(&draft);
    return status;
}

static void only_regular_files_inside_are_read(void **state)
{
    (void)state;
    assert_ok(read_file("in/near/file"));
    assert_fails(read_file("in/link"), QD_FORBIDDEN, "--allow-uri");
    assert_fails(read_file("in/far/file"), QD_FORBIDDEN, "--allow-uri");
    assert_fails(read_file("in/far/missing"), QD_FORBIDDEN, "--allow-uri");
    assert_fails(read_file("in/missing/file"), QD_URI_FAILED, "no such file");
    assert_fails(read_file("in/pipe"), QD_URI_FAILED, "not a regular file");
    assert_fails(read_file("in/folder"), QD_URI_FAILED, "not a regular file");
}

static void files_are_written_inside_and_whole(void **state)
{
    (void)state;
    assert_ok(write_file("in/near/a/b/file", true));
    assert_ok(read_file("in/folder/a/b/file"));
    assert_fails(write_file("in/far/a/file", true), QD_FORBIDDEN, "--allow-uri");
    assert_false(qd_is_folder("out/a"));

    assert_ok(write_file("in/link", true));
    assert_ok(read_file("in/link"));
    struct stat facts;
    assert_true(stat("out/file", &facts) == 0 && facts.st_size == 2);

    assert_ok(write_file("in/empty/file", false));
    assert_int_equal(rmdir("in/empty"), 0);
}

static void a_prefix_may_pass_a_link_and_be_yet_to_be_made(void **state)
{
    (void)state;
    qd_uri_policy_deinit(&file_policy);
    file_policy = policy_of(uri_of("in/near/new/").text);
    assert_ok(write_file("in/near/new/file", true));
    assert_ok(read_file("in/near/new/file"));
    assert_fails(read_file("in/near/file"), QD_FORBIDDEN, "--allow-uri");
}

static void *swap_links(void *is_over)
{
    while (!*(atomic_bool *)is_over)
        renameat2(AT_FDCWD, "in/near", AT_FDCWD, "in/far", RENAME_EXCHANGE);
    return NULL;
}

static void a_link_that_is_swapped_wins_no_race(void **state)
{
    (void)state;
    atomic_bool is_over = false;
    pthread_t swapper;
    assert_int_equal(pthread_create(&swapper, NULL, swap_links, &is_over), 0);
    for (int round = 0; round < 2000; round++) {
        read_file("in/near/file");
        write_file("in/near/made/file", false);
    }
    is_over = true;
    pthread_join(swapper, NULL);
    assert_false(qd_is_folder("out/made"));
}

#define IN_FOLDERS(test) cmocka_unit_test_setup_teardown(test, make_folders, remove_folders)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_of_one_place_become_one),
        cmocka_unit_test(what_is_ambiguous_is_refused_unquoted),
        cmocka_unit_test(a_long_uri_is_never_cut),
        cmocka_unit_test(prefixes_cover_whole_segments),
        cmocka_unit_test(redirects_stay_within_http_and_the_policy),
        cmocka_unit_test(whatever_is_admitted_is_normal_and_inside),
        IN_FOLDERS(only_regular_files_inside_are_read),
        IN_FOLDERS(files_are_written_inside_and_whole),
        IN_FOLDERS(a_prefix_may_pass_a_link_and_be_yet_to_be_made),
        IN_FOLDERS(a_link_that_is_swapped_wins_no_race),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
