// Threads, errors, and things that outlive the session.
#include <ATen/core/Tensor.h>
#include <ATen/ops/ones.h>
#include <ocl_bridge.h>

#include <iostream>
#include <thread>

at::Tensor outlives_main;

void differentiate(c10::Device device) {
  auto x = at::ones({2}, device).requires_grad_();
  auto y = x.mul(3);
  std::thread::id ran_on;
  y.register_hook([&](const at::Tensor&) { ran_on = std::this_thread::get_id(); });
  y.backward(at::ones({2}, device));
  std::cout << "gradient " << x.grad()[1].item<float>() << " on "
            << (ran_on == std::this_thread::get_id() ? "this" : "another") << " thread\n";
}

int main() try {
  ocl::Session session;
  PyGILState_STATE gil = PyGILState_Ensure();
  PyRun_SimpleString("import atexit; atexit.register(print, 'exit handlers ran')");
  PyGILState_Release(gil);

  differentiate(session.device());
  std::thread([&] {
    ocl::prepare_thread();
    differentiate(session.device());
  }).join();
  try {
    ocl::Session second;
  } catch (const ocl::LoadError& error) {
    std::cout << error.what() << std::endl;
  }
  auto x = at::ones({2, 3}, session.device());
  outlives_main = x;
  x.mm(x);
} catch (const std::exception& error) {
  std::cout << "caught " << error.what() << std::endl;
}
