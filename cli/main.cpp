#include "commands.h"

int main(int argc, char** argv) { return kiln::cli::run_command({argv + 1, argv + argc}); }
