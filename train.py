from keras_pg.cli import train_script

if __name__ == "__main__":
    train_script()
