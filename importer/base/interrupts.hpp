// Defers the signals that ask a program to stop, so that it can clean up its files first.
#pragma once

#include <csignal>

namespace etch::importer {

// A signal that arrives while this lives takes effect when it is destroyed.
class DeferredInterrupts {
 public:
  DeferredInterrupts();
  DeferredInterrupts(const DeferredInterrupts&) = delete;
  DeferredInterrupts& operator=(const DeferredInterrupts&) = delete;
  ~DeferredInterrupts();

 private:
  sigset_t before_{};
};

// SIGINT, SIGQUIT, SIGTERM and SIGHUP, except any that are being ignored, as under nohup.
sigset_t interrupts();

}  // namespace etch::importer
