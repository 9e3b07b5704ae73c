// Spawns child processes with posix_spawn, and passes interrupts on to them.
#include "runner/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <ranges>

#include "base/error.hpp"

namespace etch::importer {

namespace {

// Gives the child's status. An interrupt ends the child, and stays pending for this program.
int wait_for(pid_t child) {
  const sigset_t awaited = interrupts();
  constexpr timespec pause{0, 2'000'000};
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    const int signal = sigtimedwait(&awaited, nullptr, &pause);
    if (signal < 0) continue;
    kill(child, signal);
    waitpid(child, &status, 0);
    raise(signal);
    refuse("interrupted");
  }
  return status;
}

}  // namespace

Finished run_process(const std::vector<std::string>& command, const TemporaryFolder& temporary) {
  const fs::path& folder = temporary.path();
  const fs::path log = folder / "process.log";
  std::vector<char*> arguments;
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  // The child inherits the working folder: not every C library can set one while spawning.
  const fs::path before = fs::current_path();
  fs::current_path(folder);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  fs::current_path(before);
  if (error != 0) refuse("cannot run {}: {}", command[0], std::strerror(error));

  const int status = wait_for(child);
  return {status == 0,
          WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                              : fmt::format("exit status {}", WEXITSTATUS(status)),
          read_file(log)};
}

std::optional<fs::path> find_program(const std::string& name) {
  const auto runs = [](const fs::path& path) {
    return access(path.c_str(), X_OK) == 0 && !fs::is_directory(path);
  };
  if (name.find('/') != std::string::npos)
    return runs(name) ? std::optional(fs::absolute(name)) : std::nullopt;
  const char* const search = std::getenv("PATH");
  for (const auto folder :
       std::views::split(std::string_view(search != nullptr ? search : "/usr/bin:/bin"), ':')) {
    const fs::path path = fs::path(std::string_view(folder.begin(), folder.end())) / name;
    if (runs(path)) return fs::absolute(path);
  }
  return std::nullopt;
}

}  // namespace etch::importer
