// SAMPLE createServer
