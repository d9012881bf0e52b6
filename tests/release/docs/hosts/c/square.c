// SAMPLE int main
