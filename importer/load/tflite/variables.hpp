// Turns resource variables and variable tensors into SSA form. An assignment just binds the
// variable to a new tensor. Each variable that changes becomes an input and an output of the model,
// paired as a state.
#pragma once

#include "load/tflite/writer.hpp"

namespace etch::importer::tflite {

class Variables {
 public:
  // With `has_images`, those of four axes are kept channels-first, as convolutions take them.
  Variables(Writer& writer, bool has_images) : w_(writer), has_images_(has_images) {}

  // By variable, what was last assigned to it in this call.
  std::map<std::string, Name> assigned;
  // While this is set, assignments give initial values, from before the first call.
  bool is_initialising = false;

  // `tensor` is the one that is read or assigned. Values have the file's layout.
  Name read(const std::string& key, const Tensor& tensor);
  void assign(const std::string& key, const Tensor& tensor, const Name& value);
  // The value of one that has been read or assigned before.
  Name current(const std::string& key);

  [[nodiscard]] bool is_image(const Tensor& tensor) const {
    return has_images_ && tensor.rank() == 4;
  }

  // Writes the states, and the value of each variable at the start of a call.
  void finish();

 private:
  struct Variable {
    Tensor like;
    Name start;
    bool is_read = false;
    Name initial = {};  // empty if it is as a state starts: zero, or the zero point
  };

  Variable& declare(const std::string& key, const Tensor& tensor);
  Name add_state(const std::string& key, const Tensor& like, const Name& next);

  Writer& w_;
  bool has_images_;
  std::map<std::string, Variable> all_;
};

}  // namespace etch::importer::tflite
