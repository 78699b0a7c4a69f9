name: kiln
channels:
  - conda-forge
dependencies:
  # Compilers and build tools
  - clangxx=21.1.8
  - lld=21.1.8
  - cmake=4.4.4
  - ninja=1.13.2
  - emscripten=4.0.9
  - nodejs=24.16.0
  # Native WebGPU, and a software adapter for machines without a GPU
  - wgpu-native=27.0.4.0
  - webgpu-headers=0.0.0.2024.11.12.bac5208
  - libvulkan-loader=1.4.341.0
  - mesa-lavapipe=26.2.3
  # For reading drivers' statistics of a shader
  - libvulkan-headers=1.4.341.0
  # SIMD for the CPU back end
  - libhwy=1.4.0
  # Libraries of the command line and the tests
  - cli11=2.7.2
  - nlohmann_json=3.12.0
  - libpng=1.6.59
  - libjpeg-turbo=3.2.0
  - libexif=0.6.26
  - zlib=1.3
  - miniz=3.1.1
  - gtest=1.18.0
  # Test data, expected values and linters
  - python=3.11
  - pip
  - numpy=2.4.6
  - onnx=1.21.0
  - pytest=9.1.1
  - pytest-xdist=3.8.0
  - clang-tools=21.1.8
  - ruff=0.16.9
  - mypy=2.3.0
  - pip:
      - auditwheel==6.8.2
      - huggingface_hub==2.8.0
      - nanobind==3.1.0
      - onnxruntime==1.31.1
      - patchelf==0.19.3.0
      - pillow==13.0.0
