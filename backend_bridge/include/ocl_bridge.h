// Gives a libtorch program the `ocl` device, by embedding the Python that registers it.
#pragma once

#include <Python.h>
#include <c10/core/AutogradState.h>
#include <c10/core/Device.h>

#include <atomic>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>

namespace ocl {

struct LoadError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Keeps this thread's backward passes on it: autograd's own threads could want Python as it
// exits, and exist only for as many devices as torch had counted. A Session does this for its own.
inline void prepare_thread() {
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

namespace detail {
using Object = std::unique_ptr<PyObject, void (*)(PyObject*)>;

inline Object owned(PyObject* object) { return {object, Py_DecRef}; }

struct Gil {
  PyGILState_STATE state = PyGILState_Ensure();
  ~Gil() { PyGILState_Release(state); }
};

inline std::string take_error() {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  Object held[] = {owned(type), owned(value), owned(traceback)};
  Object text = owned(PyUnicode_FromFormat("%s: %S", Py_TYPE(value)->tp_name, value));
  const char* utf8 = text ? PyUnicode_AsUTF8(text.get()) : nullptr;
  PyErr_Clear();
  return utf8 ? utf8 : Py_TYPE(value)->tp_name;
}

// The error, or nothing.
inline std::string run(const char* source) {
  Gil gil;
  Object scope = owned(PyDict_New());
  Object result = owned(PyRun_String(source, Py_file_input, scope.get(), scope.get()));
  return result ? "" : take_error();
}

inline void start_python(const std::string& python) {
  // Python would silently take the packages of the installation that its library came from.
  if (std::error_code ignored; !std::filesystem::is_regular_file(python, ignored))
    throw LoadError("ocl: there is no Python at '" + python + "'");
  PyConfig config;
  PyConfig_InitPythonConfig(&config);
  config.install_signal_handlers = 0;
  config.configure_c_stdio = 0;
  PyStatus status = PyConfig_SetBytesString(&config, &config.executable, python.c_str());
  if (!PyStatus_Exception(status)) status = Py_InitializeFromConfig(&config);
  PyConfig_Clear(&config);
  if (PyStatus_Exception(status))
    throw LoadError("ocl: " + python + " did not start: " + (status.err_msg ? status.err_msg : ""));
  PyEval_SaveThread();
}
}  // namespace detail

// The device can be used while this lives. A process has one, once.
class Session {
 public:
  // `python` is the interpreter of the environment that holds ocl-dsl and the linked torch.
  explicit Session(const std::string& python) {
    static std::atomic<bool> made{false};
    if (made.exchange(true)) throw LoadError("ocl: a process can have only one Session");
    started_python_ = !Py_IsInitialized();
    if (started_python_) detail::start_python(python);
    auto error = detail::run(
        "import backend_bridge, torch; torch.ocl.init(); backend_bridge.patches.other_accelerator.take()");
    if (!error.empty()) throw LoadError("ocl: " + python + " could not load the device: " + error);
    prepare_thread();
  }

#ifdef OCL_BRIDGE_PYTHON
  Session() : Session(OCL_BRIDGE_PYTHON) {}
#endif

  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // Python's exit handlers wait for the devices. The interpreter itself is left running, since
  // tensors and exceptions that outlive the session need it to be destroyed.
  ~Session() {
    if (!started_python_) return;
    detail::run("import atexit, sys; atexit._run_exitfuncs(); sys.stdout.flush()");
  }

  // With no index, the thread's current device.
  c10::Device device(c10::DeviceIndex index = -1) const { return {c10::kPrivateUse1, index}; }

 private:
  bool started_python_;
};

}  // namespace ocl
