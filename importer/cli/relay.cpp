// etch relay: connects the Python package to a board. It reads requests from standard input and
// writes replies to standard output, as an emulator would, and handles the serial line's errors
// itself.
#include <iostream>

#include "cli/commands.hpp"
#include "runner/board.hpp"

namespace etch::importer {

int relay_command(const Options& options) {
  Board& board = *options.tools.board;
  board.expect(options.identity, board.options().timeout.value());
  for (MessageReader requests(Medium::file);;) {
    std::string bytes(requests.missing(), '\0');
    if (!std::cin.read(bytes.data(), std::ssize(bytes))) return 0;
    requests.add(bytes);
    if (const std::optional<Message> request = requests.next())
      std::cout << encode(board.exchange(*request), Medium::file) << std::flush;
  }
}

}  // namespace etch::importer
