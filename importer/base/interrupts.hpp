// Holds back the signals that ask a program to stop, so that it stops with its files in order.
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

// Those signals, but for any that the program was started to ignore, as by nohup.
sigset_t interrupts();

}  // namespace etch::importer
