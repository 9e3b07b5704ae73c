// A minimal reader of ELF section and symbol tables.
#include "runner/image.hpp"

#include <elf.h>

#include <cstring>

namespace etch::importer {

namespace {

template <class Header, class Section, class Symbol>
void read_tables(const std::string& file, Image& image) {
  const auto read = [&]<class T>(T record, std::size_t offset) {
    std::memcpy(&record, &file.at(offset), sizeof record);
    return record;
  };
  const Header header = read(Header{}, 0);
  const auto section = [&](std::size_t index) {
    return read(Section{}, header.e_shoff + index * header.e_shentsize);
  };
  const auto text = [&](std::size_t table, std::size_t offset) {
    return &file.at(section(table).sh_offset + offset);
  };
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    const Section each = section(index);
    image.sections[text(header.e_shstrndx, each.sh_name)] = {each.sh_addr, each.sh_size};
    for (std::size_t at = 0; each.sh_type == SHT_SYMTAB && at < each.sh_size;
         at += sizeof(Symbol)) {
      const Symbol symbol = read(Symbol{}, each.sh_offset + at);
      // The lowest bit of a function's address only says that it is Thumb code.
      const std::uint64_t thumb = ELF32_ST_TYPE(symbol.st_info) == STT_FUNC ? 1 : 0;
      image.symbols[text(each.sh_link, symbol.st_name)] = {symbol.st_value & ~thumb,
                                                           symbol.st_size};
    }
  }
}

}  // namespace

Image::Image(const fs::path& program) {
  const std::string file = read_file(program);
  if (file.at(EI_CLASS) == ELFCLASS64) {
    read_tables<Elf64_Ehdr, Elf64_Shdr, Elf64_Sym>(file, *this);
  } else {
    read_tables<Elf32_Ehdr, Elf32_Shdr, Elf32_Sym>(file, *this);
  }
}

std::int64_t Image::flash_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [name, span] : sections)
    bytes += name == ".text" || name == ".rodata" ? span.bytes : 0;
  return static_cast<std::int64_t>(bytes);
}

}  // namespace etch::importer
