// A MindSpore custom backend that hands every graph to the built-in ms_backend.
#include "mindspore/include/custom_backend_api.h"

namespace mindspore::backend {
namespace {

constexpr char kCustomBackendName[] = "my_custom_backend";

class MSCustomBackendBase : public BackendBase {
  public:
    BackendGraphId Build(const FuncGraphPtr &graph, const BackendJitConfig &config) override {
        MS_LOG(INFO) << "MSCustomBackendBase use the origin ms_backend to build the graph.";
        return BackendManager::GetInstance().Build(graph, config, kMSBackendName).second;
    }

    RunningStatus Run(BackendGraphId id, const VectorRef &inputs, VectorRef *outputs) override {
        MS_LOG(INFO) << "MSCustomBackendBase use the origin ms_backend to run the graph.";
        return BackendManager::GetInstance().Run(kMSBackend, id, inputs, outputs);
    }
};

// Registers when the library is loaded, so the plugin has no entry symbol.
MS_REGISTER_BACKEND(kCustomBackendName, MSCustomBackendBase);

} // namespace
} // namespace mindspore::backend
