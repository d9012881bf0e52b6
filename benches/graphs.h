// The jobs that time a graph of 100 launches, each of which adds 1 to the first counter.
#ifndef BENCHES_GRAPHS_H
#define BENCHES_GRAPHS_H

#include "calls.h"

enum { GRAPH_LAUNCHES = 100 };

// Makes a graph of what `launches` gives the first stream.
static uint64_t new_graph(void (*launches)(void));
static void launch_graph(uint64_t graph);

static void count_many(void) {
  for (int i = 0; i < GRAPH_LAUNCHES; i++) count_one(0);
}

static uint64_t wake_with_graph(void) {
  static uint64_t graph;
  wake(0);
  return graph ? graph : (graph = new_graph(count_many));
}

// Seconds to launch it and wait.
static void job_graph(size_t count) {
  double *seconds = allocate(count * sizeof *seconds);
  const uint64_t graph = wake_with_graph();
  for (size_t i = 0; i < count; i++) {
    double start = now();
    launch_graph(graph);
    wait_for(0);
    seconds[i] = now() - start;
  }
  expect_count(0, count * GRAPH_LAUNCHES);
  answer_each(seconds, count);
}

// Seconds for one launch of it among many, until all have run.
static double time_graphs(size_t count) {
  const uint64_t graph = wake_with_graph();
  double start = now();
  for (size_t i = 0; i < count; i++) launch_graph(graph);
  wait_for(0);
  double seconds = now() - start;
  expect_count(0, count * GRAPH_LAUNCHES);
  return seconds / count;
}

static void job_graphs(size_t count) { answer(time_graphs(count)); }

// job_sustained, through the graph.
static void job_sustained_graph(size_t count) {
  answer(time_graphs((count + GRAPH_LAUNCHES - 1) / GRAPH_LAUNCHES) / GRAPH_LAUNCHES);
}

#define GRAPH_JOBS {"graph", job_graph}, {"graphs", job_graphs}, {"sustained-graph", job_sustained_graph}

#endif
