// Trains a small network on the CPU and on the `ocl` device, and prints the results side by side.
#include <ocl_bridge.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/sgd.h>

#include <cstdio>
#include <vector>

struct Network : torch::nn::Module {
  torch::nn::Linear hidden = register_module("hidden", torch::nn::Linear(8, 16));
  torch::nn::Linear last = register_module("last", torch::nn::Linear(16, 1));

  torch::Tensor forward(const torch::Tensor& x) { return last(hidden(x).relu()); }
};

struct Results {
  torch::Device device;
  std::vector<float> losses;
  float prediction;
};

Results train(torch::Device device) {
  at::manual_seed(0);
  auto x = torch::randn({32, 8}).to(device);
  auto y = torch::empty({32, 1}, device);
  torch::mm_out(y, x, torch::randn({8, 1}).to(device));

  Network network;
  network.to(device);
  torch::optim::SGD optimizer(network.parameters(), torch::optim::SGDOptions(0.02).momentum(0.5));
  std::vector<float> losses;
  for (int step = 0; step < 20; ++step) {
    optimizer.zero_grad();
    auto loss = torch::mse_loss(network.forward(x), y);
    loss.backward();
    optimizer.step();
    losses.push_back(loss.item<float>());
  }

  torch::NoGradGuard no_grad;
  torch::addmm_out(y, network.last->bias, network.hidden(x).relu(), network.last->weight.t());
  return {network.last->weight.device(), losses, y[0].item<float>()};
}

int main(int argc, char** argv) try {
  ocl::Session session(argc > 1 ? argv[1] : OCL_BRIDGE_PYTHON);
  auto cpu = train(torch::kCPU), ours = train(session.device());
  std::printf("%-10s %12s %12s\n", "", cpu.device.str().c_str(), ours.device.str().c_str());
  for (size_t step = 0; step < cpu.losses.size(); ++step)
    std::printf("loss %-5zu %12.7f %12.7f\n", step, cpu.losses[step], ours.losses[step]);
  std::printf("prediction %12.7f %12.7f\n", cpu.prediction, ours.prediction);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
