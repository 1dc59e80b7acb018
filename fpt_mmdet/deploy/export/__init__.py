"""Write a trained model as ONNX, and check the file."""
