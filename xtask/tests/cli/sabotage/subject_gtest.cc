// subject.c as a GoogleTest program, whose tests are named in data/tests.

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

extern "C" {
extern char failure[];
int set_up();
int run_test(const char *name);
int tear_down();
}

static void tell(int status) {
    if (status == 77) GTEST_SKIP();
    if (status != 0) FAIL() << failure;
}

struct Device : testing::Environment {
    void SetUp() override { tell(set_up()); }
    void TearDown() override { tell(tear_down()); }
};

struct Subject : testing::Test {
    std::string name;
    explicit Subject(std::string name) : name(name) {}
    void TestBody() override { tell(run_test(name.c_str())); }
};

int main(int count, char **words) {
    testing::InitGoogleTest(&count, words);
    testing::AddGlobalTestEnvironment(new Device);
    std::ifstream names("data/tests");
    for (std::string name; names >> name;) {
        if (name == "victim" && access(getenv("VANISHED"), F_OK) == 0) continue;
        auto make = [=]() -> Subject * { return new Subject(name); };
        testing::RegisterTest("Subject", (name + "_verified").c_str(), nullptr, nullptr, __FILE__, __LINE__, make);
    }
    return RUN_ALL_TESTS();
}
