# Where cuhold is installed. The server's user must be able to read it.
CUHOLD ?= /usr/local
PG_CONFIG ?= pg_config

MODULE_big = nearest
OBJS = nearest.o search.o worker.o
EXTENSION = nearest
DATA = nearest--1.0.sql nearest.ptx
PG_CPPFLAGS = -I$(CUHOLD)/include
SHLIB_LINK = -L$(CUHOLD)/lib -lcuhold -Wl,-rpath,$(CUHOLD)/lib

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): nearest.h
