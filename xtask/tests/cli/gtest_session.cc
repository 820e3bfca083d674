// A GoogleTest program whose tests are named in $PLAN, as `Suite.action_number` or `Suite.action*count`.
// A suite's name says what its set-up and teardown do, and $GLOBAL what the whole program does.
#include <gtest/gtest.h>
#include <unistd.h>

#include <sstream>

using std::string;

static bool global(const char *word) { return getenv("GLOBAL") && getenv("GLOBAL") == string(word); }
static bool starts(const string &text, const char *start) { return text.rfind(start, 0) == 0; }
static bool has_leaked, is_poisoned;

static void note(const char *file, const string &line) {
    FILE *out = fopen(file, "a");
    fprintf(out, "%s\n", line.c_str());
    fclose(out);
}

static void imitate(const string &id, const string &next, bool in_colour) {
    const char *on = in_colour ? "\033[0;32m" : "", *off = in_colour ? "\033[m" : "";
    printf("%s[       OK ] %s%s (0 ms)\n", on, off, id.c_str());
    printf("%s[ RUN      ] %s%s\n", on, off, next.c_str());
    fflush(stdout);
}

struct Planned : testing::Test {
    string id, next;
    Planned(string id, string next) : id(id), next(next) {}

    static string suite() { return testing::UnitTest::GetInstance()->current_test_suite()->name(); }
    static void SetUpTestSuite() {
        printf("<set-up of %s>\n", suite().c_str());
        fflush(stdout);
        if (starts(suite(), "SetUpFails")) FAIL() << "no model";
        if (starts(suite(), "SetUpSkips")) GTEST_SKIP() << "no model";
        if (starts(suite(), "SetUpCrashes")) abort();
    }
    static void TearDownTestSuite() {
        printf("<teardown of %s>\n", suite().c_str());
        if (starts(suite(), "TeardownFails")) FAIL() << "still mapped";
        if (starts(suite(), "TeardownExits")) exit(0);
    }

    void TestBody() override {
        note("ran", id);
        fprintf(stderr, "<in %s>\n", id.c_str());
        string action = id.substr(id.find('.') + 1);
        action.erase(action.rfind('_'));
        ASSERT_FALSE(is_poisoned);
        if (action == "fail") EXPECT_EQ(1 + 1, 3) << "wrong sum";
        if (action == "skip") GTEST_SKIP() << "no NPU";
        if (action == "bare_skip") GTEST_SKIP();
        if (action == "throw") throw std::runtime_error("bad shape");
        if (action == "crash") abort();
        if (action == "exit0") exit(0);
        if (action == "exit3") _exit(3);
        if (action == "hang") for (;;) pause();
        if (action == "flood") for (int i = 0; i < 3000; i++) puts(string(999, 'x').c_str());
        if (action == "loud") for (int i = 0; i < 600; i++) puts(string(999, 'x').c_str());
        if (action == "no_newline") printf("half a line");
        if (action == "leak") has_leaked = true;
        if (action == "dies") EXPECT_DEATH(abort(), "");
        if (action == "survives") EXPECT_DEATH(void(), "");
        if (action == "reexecutes") {
            testing::FLAGS_gtest_death_test_style = "threadsafe";
            EXPECT_EXIT(_exit(7), testing::ExitedWithCode(7), "");
        }
        if (starts(action, "imitate")) imitate(id, next, false);
        if (starts(action, "forge")) imitate(id, next, true);
        if (action == "imitate_fail" || action == "forge_fail") FAIL();
        if (action == "imitate_crash") abort();
        if (action == "imitate_exit") exit(0);
        if (action == "mute") ASSERT_TRUE(freopen("/dev/null", "w", stdout));
        if (action == "poison") {
            is_poisoned = true;
            FAIL() << "CUDA error: an illegal memory access was encountered";
        }
        if (action == "unplug") note("unplugged", "");
        ASSERT_NE(access("unplugged", F_OK), 0) << "no device";
        if (action == "once" && access("failed-once", F_OK) != 0) {
            note("failed-once", "");
            is_poisoned = true;
            FAIL();
        }
    }
};

struct Global : testing::Environment {
    void SetUp() override {
        note("processes", "");
        printf("<opening>\n");
        if (global("skips")) GTEST_SKIP() << "no board";
        if (global("set-up-fails")) FAIL() << "no board";
    }
    void TearDown() override {
        printf("<closing>\n");
        if (global("teardown-fails")) FAIL() << "board is stuck";
    }
};

int main(int count, char **words) {
    testing::InitGoogleTest(&count, words);
    testing::AddGlobalTestEnvironment(new Global);
    std::istringstream plan(getenv("PLAN"));
    std::vector<string> ids;
    for (string id; plan >> id;) {
        size_t star = id.find('*');
        if (star == string::npos) ids.push_back(id);
        else for (int i = 0; i < atoi(&id[star + 1]); i++) ids.push_back(id.substr(0, star) + "_" + std::to_string(i));
    }
    for (size_t i = 0; i < ids.size(); i++) {
        string id = ids[i], next = ids[(i + 1) % ids.size()];
        size_t dot = id.find('.');
        testing::RegisterTest(id.substr(0, dot).c_str(), id.substr(dot + 1).c_str(), nullptr, std::to_string(i).c_str(),
                              __FILE__, __LINE__, [=]() -> Planned * { return new Planned(id, next); });
    }
    auto &listeners = testing::UnitTest::GetInstance()->listeners();
    if (global("silent")) delete listeners.Release(listeners.default_result_printer());
    if (global("fails-fast")) testing::FLAGS_gtest_fail_fast = true;
    int code = RUN_ALL_TESTS();
    if (has_leaked) fprintf(stderr, "8 bytes leaked\n");
    return has_leaked ? 1 : code;
}
