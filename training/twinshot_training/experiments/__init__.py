"""The DCVAE paper's experiments, in torch, with the runtime's episodes, batches and vote."""
